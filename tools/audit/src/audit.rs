// SPDX-License-Identifier: GPL-2.0

//! Follows a trace: hands each MAD to its device's shadow and to the capture, and starts afresh
//! wherever events are missing.

use std::mem;
use std::time::Duration;

use protocol::Function;

use crate::findings::Findings;
use crate::legacy::Driver;
use crate::passage::{Passage, Step, Steps};
use crate::pcap::Capture;
use crate::probes::{DeviceKey, Event, Line, Way};
use crate::report::Summary;
use crate::shadow::Shadow;

/// What the handlers' entry points led to while a part of the trace was made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Server {
    CCode,
    /// The module was loaded, but disabled throughout.
    CCodeBesideModule,
    /// The module was enabled for some of it. That part is saved, but not judged.
    Module,
}

struct Device {
    key: DeviceKey,
    pci_address: Option<String>,
    shadow: Option<Shadow>,
    findings: Findings,
}

pub struct Audit {
    summary: Summary,
    devices: Vec<Device>,
    steps: Steps,
    capture: Option<Capture>,
    min_hold_secs: Option<u32>,
    unfinished_line: Vec<u8>,
    started: Duration,
    now: Duration,
}

impl Audit {
    pub fn new(driver: Driver, started: Duration, capture: Option<Capture>) -> Self {
        Self {
            summary: Summary::new(driver),
            devices: Vec::new(),
            steps: Steps::default(),
            capture,
            min_hold_secs: None,
            unfinished_line: Vec::new(),
            started,
            now: started,
        }
    }

    /// Judges the module as it would be with this `min_hold` in place of its default.
    pub fn set_min_hold(&mut self, seconds: Option<u32>) {
        self.min_hold_secs = seconds;
    }

    /// Takes what `trace_pipe` held at `now`.
    pub fn read(&mut self, trace: &[u8], now: Duration, server: Server) {
        self.now = now;
        self.summary.module_was_loaded |= server != Server::CCode;
        self.summary.module_served |= server == Server::Module;
        let mut text = mem::take(&mut self.unfinished_line);
        text.extend(trace);
        let whole_lines = text.iter().rposition(|&byte| byte == b'\n');
        self.unfinished_line = text.split_off(whole_lines.map_or(0, |end| end + 1));

        let mut is_whole = true;
        let mut lines = Vec::new();
        for line in String::from_utf8_lossy(&text)
            .lines()
            .filter_map(Line::parse)
        {
            match line {
                Line::Event { task, time, event } => lines.push((task, time, event)),
                Line::Lost(count) => {
                    self.summary.lost_events += count;
                    is_whole = false;
                    // A gap is announced at its end, after other CPUs' events from within it.
                    self.add_events(lines.drain(..), false);
                    self.take_steps(Duration::MAX, false);
                }
            }
        }
        let judging = server != Server::Module;
        if !(is_whole && judging) {
            self.forget_connections();
        }
        self.add_events(lines, judging);
        if trace.is_empty() {
            self.take_steps(now, judging);
        }
        if let Some(capture) = &mut self.capture {
            capture.flush();
        }
    }

    pub fn finish(mut self) -> Summary {
        // A call that had not returned by the end is no loss.
        while let Some((time, step)) = self.steps.next(Duration::MAX) {
            if !step.is_cut_short() {
                let judging = !self.summary.module_served;
                self.take_step(time, step, judging);
            }
        }
        for mut device in self.devices {
            if let Some(mut shadow) = device.shadow {
                shadow.advance_to(self.now, &mut device.findings);
                shadow.finish(&mut device.findings);
            }
            (self.summary.devices).push((device.pci_address, device.findings));
        }
        self.summary.capture_error = self.capture.and_then(Capture::finish);
        self.summary.duration = self.now.saturating_sub(self.started);
        self.summary
    }

    fn add_events(
        &mut self,
        events: impl IntoIterator<Item = (u32, Duration, Event)>,
        judging: bool,
    ) {
        for (task, time, event) in events {
            self.steps.add(task, time, event);
            self.take_steps(time, judging);
        }
    }

    fn take_steps(&mut self, now: Duration, judging: bool) {
        while let Some((time, step)) = self.steps.next(now) {
            self.take_step(time, step, judging);
        }
    }

    fn take_step(&mut self, time: Duration, step: Step, judging: bool) {
        if judging && step.is_cut_short() {
            self.summary.lost_events += 1;
            self.forget_connections();
            return self.take_step(time, step, false);
        }
        match step {
            Step::Mad(passage) => self.take_mad(time, &passage, judging),
            Step::Reset(key, slave) => {
                let device = self
                    .devices
                    .iter_mut()
                    .find(|known| judging && known.key == key);
                if let (Some(device), Some(function)) = (device, Function::new(slave)) {
                    if let Some(shadow) = &mut device.shadow {
                        shadow.advance_to(time, &mut device.findings);
                        shadow.reset(function, &mut device.findings);
                    }
                }
            }
            Step::Cleared(key) => {
                for device in self.devices.iter_mut().filter(|known| known.key == key) {
                    device.shadow = None;
                }
            }
        }
    }

    fn take_mad(&mut self, time: Duration, passage: &Passage, judging: bool) {
        let index = self.index_of(passage);
        let device = &mut self.devices[index];
        self.summary.mads += 1;
        let mut owner = None;
        if judging {
            self.summary.judged_mads += 1;
            let driver = self.summary.driver;
            let shadow = device
                .shadow
                .get_or_insert_with(|| Shadow::new(driver, self.min_hold_secs));
            shadow.advance_to(time, &mut device.findings);
            owner = shadow.judge(passage, &mut device.findings);
        }

        let Some(capture) = &mut self.capture else {
            return;
        };
        let function = owner.or(passage.slave().and_then(Function::new));
        let card = index as u16 + 1;
        let function = (card << 8) + function.map_or(0, |function| function.number().into());
        // Both directions are saved with the ids that they have on the wire.
        match passage.call.way {
            Way::Out(_) => {
                let mad = passage.translated().unwrap_or(passage.call.mad);
                capture.add(time, (function, card), &mad)
            }
            Way::In(_) | Way::InRoce => capture.add(time, (card, function), &passage.call.mad),
        }
    }

    /// A card keeps its place when its driver is bound again, at another address in memory.
    fn index_of(&mut self, Passage { call, .. }: &Passage) -> usize {
        let is_same = |device: &Device| match &call.pci_address {
            None => device.key == call.device,
            address => device.pci_address == *address,
        };
        let index = self.devices.iter().position(is_same).unwrap_or_else(|| {
            self.devices.push(Device {
                key: call.device,
                pci_address: call.pci_address.clone(),
                shadow: None,
                findings: Findings::default(),
            });
            self.devices.len() - 1
        });
        self.devices[index].key = call.device;
        index
    }

    fn forget_connections(&mut self) {
        for device in &mut self.devices {
            device.shadow = None;
        }
    }
}
