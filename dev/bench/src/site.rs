//! The time that the site's pages take.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anstream::println;
use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const RUNS: usize = 5;
const MANIFEST: &str = "manifest=spec:+{nodeSelector:+{muster/gpu-count:+8}}";

/// Fetches each page a few times, over a new connection, and prints the first time and the median.
pub async fn time_pages(log: &str, node: &str) -> Result<()> {
    let address = log.lines().find_map(|line| Some(line.split_once("the site is on ")?.1));
    let address = address.context("the aggregator serves no site")?.parse()?;
    let node = format!("GET /nodes/{node}");
    for (request, form) in [
        ("GET /", ""),
        ("GET /nodes", ""),
        ("GET /nodes?selector=muster/gpu-count%3E0,kubernetes.io/arch=amd64&page=20", ""),
        ("GET /nodes?cpu=Xeon+generation+3", ""),
        (&node, ""),
        ("POST /place", MANIFEST),
    ] {
        let mut times = Vec::new();
        for _ in 0..RUNS {
            times.push(fetch(address, request, form).await?.as_millis());
        }
        let first = times[0];
        times.sort();
        println!("{:5} ms  {request} (the first time, {first} ms)", times[RUNS / 2]);
    }
    Ok(())
}

async fn fetch(address: SocketAddr, request: &str, form: &str) -> Result<Duration> {
    let start = Instant::now();
    let mut stream = TcpStream::connect(address).await?;
    let headers = format!("Host: {address}\r\nConnection: close\r\nContent-Length: {}", form.len());
    stream.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n\r\n{form}").as_bytes()).await?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await?;
    ensure!(answer.starts_with("HTTP/1.1 200"), "{request} gave {answer}");
    Ok(start.elapsed())
}
