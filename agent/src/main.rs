fn main() -> std::process::ExitCode {
    muster_agent::cli::main(std::env::args_os())
}
