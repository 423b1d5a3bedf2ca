// SPDX-License-Identifier: GPL-2.0

//! `mlx4-cm-pv audit`: watches mlx4_ib's own CM code, and compares it with the module.
//!
//! Kprobe events (`tracer`, `probes`) are joined into the passage of each MAD (`passage`). The
//! module's protocol core is given the same MADs (`shadow`), and where either did worse, that
//! is a finding (`findings`, `report`).

#![forbid(unsafe_code)]

mod audit;
mod connections;
mod findings;
mod freed;
mod legacy;
mod passage;
mod pcap;
mod presence;
mod probes;
mod recent;
mod report;
mod shadow;
mod tracer;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{ensure, Result};
use clap::value_parser;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

pub use audit::{Audit, Server};
pub use legacy::Driver;
pub use pcap::Capture;
use presence::Presence;
pub use report::{Report, Settings, Summary};
use tracer::Tracer;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args, Debug)]
pub struct Args {
    /// How long to watch; Ctrl-C ends it sooner, with the report
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    duration: u32,

    /// Save the CM messages here, for Wireshark and 'make replay'
    #[arg(long, value_name = "FILE")]
    pcap: Option<PathBuf>,

    /// The size of each CPU's trace buffer; raise it if events are lost
    #[arg(long, value_name = "KIB", default_value_t = 2048)]
    #[arg(value_parser = value_parser!(u32).range(8..=262_144))]
    buffer: u32,
}

/// Watches the kernel whose `sys` is below `root`, until the time is up or a signal comes.
pub fn run(args: &Args, root: &Path, settings: &dyn Settings) -> Result<Report> {
    ensure!(
        root.join("sys/module/mlx4_ib").is_dir(),
        "mlx4_ib is not loaded, so there is nothing to watch"
    );
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    // A capture that outgrows the limit on a file's size then fails as on a full disk.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;

    let mut tracer = Tracer::start(&root.join("sys/kernel/tracing"), args.buffer)?;
    let (started, trace_started) = (Instant::now(), tracer.now()?);
    let capture = (args.pcap.as_deref())
        .map(|path| Capture::create(path, SystemTime::now() - trace_started))
        .transpose()?;
    let driver = Driver::described_by(fs::read(root.join("sys/kernel/btf/mlx4_ib")).ok());
    let mut audit = Audit::new(driver, trace_started, capture);
    audit.set_min_hold(settings.min_hold_secs());
    let duration = Duration::from_secs(args.duration.into());
    eprintln!(
        "Watching mlx4_ib for {} s. Ctrl-C ends it sooner.",
        args.duration
    );

    let module = root.join("sys/module/mlx4_cm_pv");
    let mut earlier = Presence::read(&module);
    loop {
        let is_last = started.elapsed() >= duration || interrupted.load(Ordering::Relaxed);
        if is_last {
            tracer.pause()?;
        }
        let now = tracer.now()?;
        let trace = tracer.drain()?;
        let presence = Presence::read(&module);
        audit.read(&trace, now, presence.server_since(earlier));
        earlier = presence;
        if is_last && trace.is_empty() {
            let devices = root.join("sys/class/infiniband");
            return Ok(audit.finish().report(&devices, settings));
        }
        thread::sleep(POLL_INTERVAL);
    }
}
