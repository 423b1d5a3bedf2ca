// SPDX-License-Identifier: GPL-2.0

//! A scenario, once it has been read.

use mad::{Field, Message};
use std::time::Duration;

/// A ConnectX-3 can have this many VFs.
pub const LAST_FUNCTION: u8 = 126;

#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    pub name: String,
    /// Asks for a device whose C code hands out wire id 0 first.
    pub fresh: bool,
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub number: usize,
    /// The line as written, less its comment and spare blanks.
    pub text: String,
    pub start: Duration,
    pub interval: Duration,
    pub count: u32,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Send(Sending, Outcome),
    Reset { function: u8 },
    CreateQp { function: u8, qpn: u32 },
    DestroyQp { function: u8, qpn: u32 },
    Quota { function: u8, entries: u32 },
    Change(Change),
}

/// What an operator does to the module, and so to all devices at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Attach,
    Detach,
    Upgrade,
}

/// The code that handles the MADs in a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Server {
    CCode,
    Module,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Out {
        function: u8,
    },
    /// From InfiniBand, where the caller has already picked the function `grh`.
    In {
        grh: u8,
    },
    InRoce,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sending {
    pub way: Way,
    pub port: u8,
    pub message: Message,
    pub fill: u8,
    /// The function whose port GID a REQ names.
    pub to: Option<u8>,
    pub fields: Vec<(Field, Value)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Number(u64),
    /// The wire id that this letter is bound to.
    Wire(char),
    Any,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Pass {
        function: Option<u8>,
        fields: Vec<(Field, Value)>,
    },
    Drop,
    Any,
}

impl Scenario {
    /// Each time that a line runs, in order. Lines with the same time keep the file's order.
    pub fn steps(&self) -> Vec<(Duration, &Line)> {
        let mut steps = Vec::new();
        for line in &self.lines {
            steps.extend((0..line.count).map(|n| (line.start + line.interval * n, line)));
        }
        steps.sort_by_key(|&(time, _)| time);
        steps
    }

    /// The highest function that it names and that can exist.
    pub fn last_function(&self) -> u8 {
        let named = |line: &Line| match &line.action {
            Action::Send(sending, _) => match sending.way {
                Way::Out { function } | Way::In { grh: function } => [Some(function), sending.to],
                Way::InRoce => [None; 2],
            },
            Action::Reset { function }
            | Action::CreateQp { function, .. }
            | Action::DestroyQp { function, .. }
            | Action::Quota { function, .. } => [Some(*function), None],
            Action::Change(_) => [None; 2],
        };
        let functions = self.lines.iter().flat_map(named).flatten();
        functions
            .filter(|&function| function <= LAST_FUNCTION)
            .max()
            .unwrap_or(0)
    }

    /// Its `attach`, `detach` and `upgrade` steps, in order.
    pub fn changes(&self) -> Vec<(Duration, Change)> {
        let change = |(time, line): (_, &Line)| match line.action {
            Action::Change(change) => Some((time, change)),
            _ => None,
        };
        self.steps().into_iter().filter_map(change).collect()
    }

    /// Whether it passes between the module and the C code.
    pub fn hands_over(&self) -> bool {
        let hands_over =
            |line: &Line| matches!(line.action, Action::Change(Change::Attach | Change::Detach));
        self.lines.iter().any(hands_over)
    }
}

/// The CA GUID that a scenario calls `G1`, `G2` and so on.
pub fn peer_guid(n: u8) -> u64 {
    0x0002_c903_00aa_0000 | u64::from(n)
}

/// The node GUID of a function, which a scenario calls `N1`, `N2` and so on.
pub fn node_guid(function: u8) -> u64 {
    0x0014_0500_00bb_0000 | u64::from(function)
}

impl Change {
    pub fn before(self) -> Server {
        match self {
            Self::Attach => Server::CCode,
            Self::Detach | Self::Upgrade => Server::Module,
        }
    }

    pub fn after(self) -> Server {
        match self {
            Self::Detach => Server::CCode,
            Self::Attach | Self::Upgrade => Server::Module,
        }
    }
}
