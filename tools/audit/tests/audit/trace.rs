// SPDX-License-Identifier: GPL-2.0

//! Writes the lines that the probes would print, and gives them to an audit.

use std::path::Path;
use std::time::Duration;

use audit::{Audit, Driver, Report, Server, Settings};
use mad::{Field, Mad, Message};

/// A guest's id, the C code's wire id for it, and the peer's id.
pub const A: u32 = 0xa;
pub const P: u32 = 1000;
pub const X: u32 = 0x77;
pub const PEER_GUID: u64 = 0x0002_c903_0000_0099;

const NO_SYSFS: &str = "/nonexistent";

/// The operator's settings. The quota is function 1's.
#[derive(Clone, Copy, Default)]
pub struct Known {
    pub quota: Option<u32>,
    pub min_hold_secs: Option<u32>,
}

impl Settings for Known {
    fn function(&self, _: &str, number: u8) -> Option<String> {
        (number == 1).then(|| "db".into())
    }

    fn service(&self, service: &str) -> Option<String> {
        (service == "4420").then(|| "nvme".into())
    }

    fn quota(&self, _: &str, number: u8) -> Option<u32> {
        self.quota.filter(|_| number == 1)
    }

    fn min_hold_secs(&self) -> Option<u32> {
        self.min_hold_secs
    }

    fn loaded_over_quota(&self) -> Vec<String> {
        Vec::new()
    }
}

pub fn report(audit: Audit) -> Report {
    audit
        .finish()
        .report(Path::new(NO_SYSFS), &Known::default())
}

/// What was found against the C code.
pub fn findings(report: &Report) -> Vec<String> {
    rows(&report.json["findings"])
}

/// What was found against the module.
pub fn harms(report: &Report) -> Vec<String> {
    rows(&report.json["module_findings"])
}

/// Each as `FUNCTION PEER SERVICE: DESCRIPTION`.
fn rows(findings: &serde_json::Value) -> Vec<String> {
    let findings = findings.as_array().unwrap().iter();
    let row = |row: &serde_json::Value| {
        let [function, peer, service] = ["function", "peer", "service"].map(|key| &row[key]);
        format!("{function} {peer} {service}: {}", row["description"]).replace('"', "")
    };
    findings.map(row).collect()
}

pub fn mad(message: Message, local: u32, remote: u32) -> Mad {
    Mad::new(message).ids(local, remote)
}

/// A request from a guest at 192.0.2.1 to port 4420 of 192.0.2.2.
pub fn request_out(message: Message) -> Mad {
    let ends = ["192.0.2.1:40000", "192.0.2.2:4420"].map(|end| end.parse().unwrap());
    let request = Mad::new(message).with(Field::Local, A.into());
    request.between(ends[0], ends[1])
}

/// A request from 2001:db8::9 to port 20049 of a guest.
pub fn request_in(message: Message) -> Mad {
    let ends = ["[2001:db8::9]:40000", "[2001:db8::1]:20049"].map(|end| end.parse().unwrap());
    let request = Mad::new(message).with(Field::Local, X.into());
    let request = request.between(ends[0], ends[1]);
    match message {
        Message::Req => request
            .with(Field::Guid, PEER_GUID)
            .with(Field::Target, 0x1234),
        _ => request,
    }
}

#[derive(Default)]
pub struct Trace {
    pub text: String,
    seconds: u64,
    pub is_roce: bool,
    /// Whether inbound MADs have no GRH, so that the driver addresses them to the PF.
    pub lacks_grh: bool,
    pub settings: Known,
}

impl Trace {
    pub fn at(&mut self, seconds: u64) -> &mut Self {
        self.seconds = seconds;
        self
    }

    fn event(&mut self, name: &str, arguments: String) -> &mut Self {
        let time = self.seconds;
        self.text +=
            &format!(" kworker/u4:1-52 [000] {time}.000000: {name}: (f+0x0/0x9) {arguments}\n");
        self
    }

    fn call(&mut self, way: &str, arguments: String, mad: Mad) -> &mut Self {
        let mad = words(&mad.0);
        let device = r#"device=0xffff8880 port=1 pci="0000:01:00.0""#;
        self.event(way, format!("{device} {arguments} mad={mad}"))
    }

    /// A MAD from a function, which leaves with this local id or is dropped.
    pub fn out(&mut self, slave: u8, mad: Mad, wire_id: Option<u32>) -> &mut Self {
        self.call("out", format!("slave={slave}"), mad);
        let Some(id) = wire_id else {
            return self.event("out_done", "status=-22".into());
        };
        let head = words(&mad.with(Field::Local, id.into()).0[..32]);
        self.event("out_done", "status=0".into());
        self.event("to_wire", format!("slave={slave} head={head}"))
    }

    /// A MAD that the driver has addressed to function 2, and that goes to `slave` or is dropped.
    pub fn inbound(&mut self, mad: Mad, slave: Option<u8>) -> &mut Self {
        let choice = if self.is_roce { "0x0" } else { "0xffffc900" };
        let addressee = if self.lacks_grh { 0 } else { 2 };
        self.call("in", format!("choice={choice} slave={addressee}"), mad);
        let Some(slave) = slave else {
            return self.event("in_done", "status=-2".into());
        };
        self.event("in_done", "status=0".into());
        self.event(
            "to_slave",
            format!("slave={slave} head={}", words(&mad.0[..32])),
        )
    }

    /// Function 1 opens a connection, and gets its REP.
    pub fn get_reply(&mut self) -> &mut Self {
        self.out(1, request_out(Message::Req), Some(P));
        self.inbound(mad(Message::Rep, X, P), Some(1))
    }

    pub fn connect(&mut self) -> &mut Self {
        self.get_reply().out(1, mad(Message::Rtu, A, X), Some(P))
    }

    pub fn disconnect(&mut self) -> &mut Self {
        self.out(1, mad(Message::Dreq, A, X), Some(P));
        self.inbound(mad(Message::Drep, X, P), Some(1))
    }

    pub fn reset(&mut self, slave: u8) -> &mut Self {
        self.event("reset", format!("device=0xffff8880 slave={slave}"))
    }

    pub fn remove_device(&mut self) -> &mut Self {
        self.event("clear", "device=0xffff8880".into())
    }

    pub fn report(&self, driver: Driver, server: Server) -> Report {
        let mut audit = Audit::new(driver, Duration::ZERO, None);
        let now = Duration::from_secs(self.seconds);
        audit.set_min_hold(self.settings.min_hold_secs);
        audit.read(self.text.as_bytes(), now, server);
        audit.finish().report(Path::new(NO_SYSFS), &self.settings)
    }

    pub fn findings(&self, driver: Driver) -> Vec<String> {
        findings(&self.report(driver, Server::CCode))
    }

    pub fn harms(&self, driver: Driver) -> Vec<String> {
        harms(&self.report(driver, Server::CCode))
    }
}

fn words(bytes: &[u8]) -> String {
    let word = |word: &[u8]| format!("{:#x}", u64::from_le_bytes(word.try_into().unwrap()));
    format!(
        "{{{}}}",
        bytes.chunks(8).map(word).collect::<Vec<_>>().join(",")
    )
}
