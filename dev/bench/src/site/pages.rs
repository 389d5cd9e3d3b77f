//! The pages to time, and a client that fetches them.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Release 0.1.0 has these too. The first is the yardstick.
pub const NODE_LISTS: [&str; 3] = [
    "/nodes",
    "/nodes?cpu=Xeon+generation+3",
    "/nodes?selector=muster/gpu-count%3E0,kubernetes.io/arch=amd64&page=20",
];

pub const OTHERS: [&str; 42] = [
    "/",
    "/problems",
    "/problems?kind=HardwareDrift&page=40",
    "/problems?selector=kubernetes.io/os=linux",
    "/findings",
    "/drift",
    "/lemons",
    "/nodes?at=1m",
    "/nodes/node-000000",
    "/nodes/node-000000?at=0s",
    "/nodes/node-000000/why?key=feature.node.kubernetes.io/avx",
    "/classes",
    "/outliers",
    "/outliers?selector=rack=r1",
    "/outliers?selector=muster/gpu-count%3E0",
    "/compare?first=node-000000",
    "/awaited",
    "/gpus",
    "/disks",
    "/nics",
    "/dimms",
    "/map",
    "/map?colour=use",
    "/map?colour=muster/hardware-class",
    "/map?open=r1",
    "/capacity",
    "/capacity?by=rack",
    "/capacity?selector=muster/gpu-count%3E0",
    "/bindings",
    "/changes",
    "/changes?selector=rack=r1",
    "/changes?about=drift",
    "/changes?text=nowhere",
    "/rules",
    "/rules/rule/avx",
    "/search?q=node-0001",
    "/search?q=S0000001",
    "/search?q=xeon",
    "/search?q=nowhere",
    "/place",
    "/place?manifest=spec:+%7BnodeSelector:+%7Bmuster/gpu-count:+8%7D%7D",
    "/place/nodes?manifest=spec:+%7BnodeSelector:+%7Bmuster/gpu-count:+8%7D%7D",
];

/// Over a new connection. Returns the time to the last byte, and how many bytes there were.
pub async fn fetch(site: SocketAddr, path: &str) -> Result<(Duration, usize)> {
    let start = Instant::now();
    let mut stream = TcpStream::connect(site).await?;
    let request = format!("GET {path} HTTP/1.1\r\nHost: {site}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await?;
    ensure!(answer.starts_with("HTTP/1.1 200"), "{path} gave {answer}");
    Ok((start.elapsed(), answer.len()))
}
