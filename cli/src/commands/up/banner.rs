//! What `muster up` prints once it serves.

use std::env;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::connection::DEFAULT_SERVER;

/// How this machine reaches an aggregator that listens on `address`.
pub fn local_url(mut address: SocketAddr) -> String {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    format!("http://{address}")
}

/// `node` is this machine, if it has reported.
pub fn print(address: SocketAddr, dashboard_url: &str, node: Option<&str>) {
    let server = local_url(address);
    let mut lines = vec![
        format!("Muster is serving at {server}"),
        format!("Read-only SQL: {dashboard_url}"),
        "\nTry, in another terminal:".into(),
    ];
    lines.extend(path_setting());
    if server != DEFAULT_SERVER {
        lines.push(format!("  export MUSTER_SERVER={server}"));
    }
    lines.push("  muster get nodes -o wide".into());
    lines.extend(node.map(|node| format!("  muster describe node {node}")));
    lines.push(format!("  grpcurl -plaintext {} list", &server["http://".len()..]));
    if !address.ip().is_loopback() {
        let host = nix::unistd::gethostname().unwrap_or_default();
        let target = match address.ip().is_unspecified() {
            true => format!("{}:{}", host.display(), address.port()),
            false => address.to_string(),
        };
        lines.push(format!(
            "\nOn another machine:\n  muster-agent run --aggregator http://{target}"
        ));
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
