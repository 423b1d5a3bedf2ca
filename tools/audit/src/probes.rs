// SPDX-License-Identifier: GPL-2.0

//! The kprobe events, and the lines that they print.
//!
//! Arguments are fetched from where x86-64 passes them, so no BTF is needed. The only layout relied
//! on is three first fields: `ib_device.dma_device`, `device.kobj` and `kobject.name`.

use std::time::Duration;

use protocol::Mad;

pub struct Probe {
    pub name: &'static str,
    /// `p` for a function's entry; `r` for its return, with how many calls can be under way.
    kind: &'static str,
    pub function: &'static str,
    arguments: &'static str,
    /// More arguments, for a kernel that lets a return probe see those of the call.
    pub if_supported: &'static str,
}

/// The one static function among them, which a compiler may inline or rename.
pub const RESET: &str = "do_slave_init";

pub const PROBES: [Probe; 8] = [
    Probe {
        name: "out",
        kind: "p",
        function: "mlx4_ib_multiplex_cm_handler",
        arguments: "device=%di port=%si:s32 slave=%dx:s32 mad=+0(%cx):x64[32] \
                    pci=+0(+0(+0(%di))):string",
        if_supported: "",
    },
    Probe {
        name: "out_done",
        kind: "r256",
        function: "mlx4_ib_multiplex_cm_handler",
        arguments: "status=$retval:s32",
        if_supported: "slave=$arg3:s32 head=+0($arg4):x64[4]",
    },
    Probe {
        name: "to_wire",
        kind: "p",
        function: "mlx4_ib_send_to_wire",
        arguments: "slave=%si:s32 head=+0($stack5):x64[4]",
        if_supported: "",
    },
    Probe {
        name: "in",
        kind: "p",
        function: "mlx4_ib_demux_cm_handler",
        arguments: "device=%di port=%si:s32 choice=%dx slave=+0(%dx):s32 mad=+0(%cx):x64[32] \
                    pci=+0(+0(+0(%di))):string",
        if_supported: "",
    },
    Probe {
        name: "in_done",
        kind: "r256",
        function: "mlx4_ib_demux_cm_handler",
        arguments: "status=$retval:s32",
        if_supported: "slave=+0($arg3):s32 head=+0($arg4):x64[4]",
    },
    Probe {
        name: "to_slave",
        kind: "p",
        function: "mlx4_ib_send_to_slave",
        arguments: "slave=%si:s32 head=+0($stack1):x64[4]",
        if_supported: "",
    },
    Probe {
        name: "reset",
        kind: "p",
        function: RESET,
        arguments: "device=%di slave=%si:s32",
        if_supported: "",
    },
    Probe {
        name: "clear",
        kind: "p",
        function: "mlx4_ib_cm_paravirt_clean",
        arguments: "device=%di",
        if_supported: "",
    },
];

impl Probe {
    /// Its line for `kprobe_events`.
    pub fn definition(&self, group: &str) -> String {
        format!(
            "{}:{group}/{} mlx4_ib:{} {}",
            self.kind, self.name, self.function, self.arguments
        )
    }
}

/// The address of an `ib_device`, which tells devices apart and is never shown.
pub type DeviceKey = u64;

/// A MAD up to the end of its two ids, which is all that a handler changes.
pub type Head = [u8; 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// From this function to the wire.
    Out(i32),
    /// From an InfiniBand port, for this function unless the handler picks another.
    In(i32),
    /// From an Ethernet port, for a function that the handler is not told.
    InRoce,
}

/// A MAD as a handler gets it.
pub struct Call {
    pub device: DeviceKey,
    pub pci_address: Option<String>,
    pub port: u8,
    pub way: Way,
    pub mad: [u8; Mad::SIZE],
}

/// A MAD as a handler leaves it.
#[derive(Clone, Copy)]
pub struct Translated {
    pub slave: Option<i32>,
    pub head: Head,
}

pub enum Event {
    Called(Box<Call>),
    Dropped,
    Passed(Option<Translated>),
    /// A MAD of any class is about to be sent on.
    Sending(Translated),
    /// A function's guest has started or stopped.
    Reset(DeviceKey, i32),
    /// A device is removed, and the C code's tables are emptied.
    Cleared(DeviceKey),
}

pub enum Line {
    Event {
        task: u32,
        time: Duration,
        event: Event,
    },
    /// So many events were overwritten, or cannot be read.
    Lost(u64),
}

impl Line {
    /// Reads `COMM-PID [CPU] TIME: NAME: (PLACE) KEY=VALUE...`. A task names itself, so the line is
    /// taken apart from the right, and a part of a name on a line of its own gives `None`.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(gap) = text.strip_suffix(" EVENTS]") {
            let (_, count) = gap.strip_prefix("CPU:")?.split_once(" [LOST")?;
            return Some(Self::Lost(count.trim().parse().unwrap_or(1)));
        }
        let (context, arguments) = text.rsplit_once(": (")?;
        Some(Self::parse_event(context, Arguments(arguments)).unwrap_or(Self::Lost(1)))
    }

    fn parse_event(context: &str, arguments: Arguments<'_>) -> Option<Self> {
        let mut words = context.split_whitespace().rev();
        let (name, time, _cpu, task) = (words.next()?, words.next()?, words.next()?, words.next()?);
        Some(Self::Event {
            task: task.rsplit_once('-')?.1.parse().ok()?,
            time: parse_time(time.strip_suffix(':')?)?,
            event: arguments.event(name)?,
        })
    }
}

pub fn parse_time(seconds: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds.parse().ok()?).ok()
}

struct Arguments<'a>(&'a str);

impl Arguments<'_> {
    fn event(&self, name: &str) -> Option<Event> {
        Some(match name {
            "out" => self.call(Way::Out(self.number("slave")?))?,
            "in" if self.address("choice")? == 0 => self.call(Way::InRoce)?,
            "in" => self.call(Way::In(self.number("slave")?))?,
            "out_done" | "in_done" if self.number("status")? != 0 => Event::Dropped,
            "out_done" | "in_done" => Event::Passed(self.translated()),
            "to_wire" | "to_slave" => Event::Sending(self.translated()?),
            "reset" => Event::Reset(self.address("device")?, self.number("slave")?),
            "clear" => Event::Cleared(self.address("device")?),
            _ => return None,
        })
    }

    fn call(&self, way: Way) -> Option<Event> {
        let pci_address = self.get("pci")?.trim_matches('"');
        Some(Event::Called(Box::new(Call {
            device: self.address("device")?,
            pci_address: (pci_address != "(fault)").then(|| pci_address.to_owned()),
            port: self.number("port")?.try_into().ok()?,
            way,
            mad: self.bytes("mad")?,
        })))
    }

    fn translated(&self) -> Option<Translated> {
        Some(Translated {
            slave: self.number("slave"),
            head: self.bytes("head")?,
        })
    }

    fn get(&self, key: &str) -> Option<&str> {
        (self.0.split(' ')).find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    fn number(&self, key: &str) -> Option<i32> {
        self.get(key)?.parse().ok()
    }

    fn address(&self, key: &str) -> Option<u64> {
        parse_hex(self.get(key)?)
    }

    /// Memory that is printed as an array of 64-bit words.
    fn bytes<const SIZE: usize>(&self, key: &str) -> Option<[u8; SIZE]> {
        let words = self.get(key)?.strip_prefix('{')?.strip_suffix('}')?;
        let words = words
            .split(',')
            .map(|word| parse_hex(word).map(u64::to_le_bytes));
        let words: Vec<_> = words.collect::<Option<_>>()?;
        words.as_flattened().try_into().ok()
    }
}

fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}
