//! What `muster up` prints once it serves.

use std::env;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use muster_aggregator::Aggregator;

use muster_client::connection::DEFAULT_SERVER;
use muster_client::login::Login;

const DEMO_NOTICE: &str =
    "\nThis is a demo. Every machine is simulated, and your changes last until it stops.";
const DEMO_COMMANDS: &str = "  muster get problems
  muster get capacity
  muster history kube04 --since 12h
  muster find GPU-5d1c7e02";

/// How this machine reaches an aggregator that listens on `address`.
pub fn local_address(mut address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}

/// `node` is this machine, if it has reported. A secured aggregator has a `token_file`.
pub fn print(
    aggregator: &Aggregator,
    dashboard_url: &str,
    node: Option<&str>,
    token_file: Option<&Path>,
    is_demo: bool,
) {
    let address = aggregator.address();
    let (local, scheme) = (local_address(address), token_file.map_or("http", |_| "https"));
    let server = format!("{scheme}://{local}");
    let site = aggregator.site_address().map(local_address);
    let mut lines = vec![format!("Muster is serving at {server}")];
    lines.extend(site.map(|site| format!("In a browser: {scheme}://{site}/")));
    lines.push(format!("Read-only SQL: {dashboard_url}"));
    lines.extend(is_demo.then(|| DEMO_NOTICE.into()));
    lines.push("\nTry, in another terminal:".into());
    lines.extend(path_setting());
    if let Some(file) = token_file {
        lines.push(format!("  muster login {server} --token-file {}", file.display()));
    } else if server != DEFAULT_SERVER || !matches!(Login::load(), Ok(None)) {
        lines.push(format!("  export MUSTER_SERVER={server}"));
    }
    lines.push("  muster get nodes -o wide".into());
    lines.extend(node.map(|node| format!("  muster describe node {node}")));
    lines.extend(is_demo.then(|| DEMO_COMMANDS.into()));
    lines.push(match token_file {
        Some(_) => "  muster token create --save join.token".into(),
        None => format!("  grpcurl -plaintext {local} list"),
    });
    if !address.ip().is_loopback() && !is_demo {
        let host = nix::unistd::gethostname().unwrap_or_default();
        let target = match address.ip().is_unspecified() {
            true => format!("{scheme}://{}:{}", host.display(), address.port()),
            false => format!("{scheme}://{address}"),
        };
        lines.push("\nOn another machine:".into());
        lines.extend(
            token_file.map(|_| format!("  muster-agent join {target} --token-file join.token")),
        );
        lines.push(format!("  muster-agent run --aggregator {target}"));
    }
    outln!("{}\n\nCtrl-C stops it.", lines.join("\n"));
}

/// Needed unless `muster` already names this program.
fn path_setting() -> Option<String> {
    let program = env::current_exe().ok()?;
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).find_map(|place| place.join("muster").canonicalize().ok());
    let directory = program.parent().filter(|_| found.as_ref() != Some(&program))?;
    Some(format!("  export PATH=\"{}:$PATH\"", directory.display()))
}
