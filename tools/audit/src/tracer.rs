// SPDX-License-Identifier: GPL-2.0

//! A trace instance and kprobe events of the audit's own, which touch no other user of tracefs.

use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{bail, ensure, Context, Result};
use rustix::fs::{flock, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use crate::probes::{self, PROBES};

/// The name of both the instance and the group of events.
const NAME: &str = "mlx4_cm_pv_audit";

/// A new instance inherits the top one's options, and these change how its lines look.
const OPTIONS: [(&str, &str); 9] = [
    ("bin", "0"),
    ("context-info", "1"),
    ("fields", "0"),
    ("hex", "0"),
    ("irq-info", "0"),
    ("latency-format", "0"),
    ("overwrite", "1"),
    ("raw", "0"),
    ("record-tgid", "0"),
];

/// How much text is read at once, so that a flood cannot keep a drain from ending.
const LONGEST_DRAIN: u64 = 32 << 20;

pub struct Tracer {
    // Dropped first, since an instance with an open file cannot be removed.
    pipe: File,
    claim: Claim,
}

impl Tracer {
    pub fn start(tracefs: &Path, buffer_kib: u32) -> Result<Self> {
        let claim = Claim::take(tracefs)?;
        claim
            .remove()
            .context("cannot clear up after an earlier audit")?;
        for probe in PROBES {
            match claim.define(&probe) {
                Err(error) if probe.function == probes::RESET => {
                    eprintln!("Guests' resets will not be seen: {error:#}");
                }
                defined => defined?,
            }
        }

        let instance = claim.instance();
        fs::create_dir(&instance).with_context(|| format!("cannot make {}", instance.display()))?;
        claim.set("tracing_on", "0")?;
        claim.set("buffer_size_kb", &buffer_kib.to_string())?;
        // The default clock does not order events across CPUs.
        claim.set("trace_clock", "mono")?;
        for (option, value) in OPTIONS {
            let file = format!("options/{option}");
            if instance.join(&file).exists() {
                claim.set(&file, value)?;
            }
        }
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let pipe = rustix::fs::open(instance.join("trace_pipe"), flags, Mode::empty());
        let tracer = Self {
            pipe: pipe.context("cannot open the trace_pipe")?.into(),
            claim,
        };
        tracer.claim.set(&format!("events/{NAME}/enable"), "1")?;
        tracer.claim.set("tracing_on", "1")?;
        Ok(tracer)
    }

    /// The time on the clock that stamps the events.
    pub fn now(&self) -> Result<Duration> {
        let path = self.claim.instance().join("per_cpu/cpu0/stats");
        let stats = fs::read_to_string(&path).with_context(|| path.display().to_string())?;
        let time = stats.lines().find_map(|line| line.strip_prefix("now ts:"));
        time.and_then(|time| probes::parse_time(time.trim()))
            .with_context(|| format!("{} does not tell the time", path.display()))
    }

    pub fn pause(&self) -> Result<()> {
        self.claim.set("tracing_on", "0")
    }

    /// The text of the events since the last call. It may end in the middle of a line.
    pub fn drain(&mut self) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        match (&mut self.pipe).take(LONGEST_DRAIN).read_to_end(&mut text) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => {
                Err(error).context("cannot read the trace_pipe")
            }
            _ => Ok(text),
        }
    }
}

/// The right to use [`NAME`]. The kernel drops the lock when its holder is killed, so whatever has
/// that name when the lock is taken was left behind.
struct Claim {
    tracefs: PathBuf,
    _lock: File,
}

impl Claim {
    fn take(tracefs: &Path) -> Result<Self> {
        let at = tracefs.display();
        let lock = match File::open(tracefs.join("instances")) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("tracefs is not mounted; run 'mount -t tracefs tracefs {at}'")
            }
            lock => lock.with_context(|| format!("cannot use {at}"))?,
        };
        ensure!(
            tracefs.join("kprobe_events").exists(),
            "this kernel has no kprobe events: it lacks CONFIG_KPROBE_EVENTS, or is locked down"
        );
        match flock(&lock, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => bail!("another audit is running"),
            locked => locked.with_context(|| format!("cannot lock {at}/instances"))?,
        }
        Ok(Self {
            tracefs: tracefs.into(),
            _lock: lock,
        })
    }

    fn instance(&self) -> PathBuf {
        self.tracefs.join("instances").join(NAME)
    }

    fn set(&self, file: &str, value: &str) -> Result<()> {
        append(&self.instance().join(file), value)
    }

    fn define(&self, probe: &probes::Probe) -> Result<()> {
        let (events, line) = (self.tracefs.join("kprobe_events"), probe.definition(NAME));
        append(&events, &format!("{line} {}", probe.if_supported))
            .or_else(|_| append(&events, &line))
            .with_context(|| format!("cannot probe mlx4_ib's {}", probe.function))
    }

    fn remove(&self) -> Result<()> {
        let instance = self.instance();
        if instance.exists() {
            fs::remove_dir(&instance)
                .with_context(|| format!("cannot remove {}", instance.display()))?;
        }
        for probe in PROBES {
            let event = format!("{NAME}/{}", probe.name);
            if self.tracefs.join("events").join(&event).exists() {
                append(&self.tracefs.join("kprobe_events"), &format!("-:{event}"))?;
            }
        }
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            eprintln!("The probes stay until the next audit: {error:#}");
        }
    }
}

/// Never truncates: that would remove everybody's events from `kprobe_events`.
fn append(path: &Path, line: &str) -> Result<()> {
    let file = OpenOptions::new().append(true).open(path);
    file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()))
        .with_context(|| format!("cannot write '{line}' to {}", path.display()))
}
