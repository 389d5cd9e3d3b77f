fn main() -> std::process::ExitCode {
    muster_settings::warn_of_unknown_variables();
    muster_agent::cli::main(std::env::args_os())
}
