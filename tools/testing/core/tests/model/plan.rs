// SPDX-License-Identifier: GPL-2.0

//! All that the applications and the operator will do in a run.
//!
//! It is drawn beforehand, so that two runs of one plan differ only by what becomes of their MADs.

use crate::events::{Millis, Node};
use fastrand::Rng;
use protocol::saved::Interim;

/// Function 0 is the physical function, which has connections of its own too.
pub const NODES: [Node; 6] = [
    Node::Function(0),
    Node::Function(1),
    Node::Function(2),
    Node::Function(3),
    Node::Peer(1),
    Node::Peer(2),
];

/// Each machine's ids and QP numbers up to this one are used again as soon as they are free.
pub const REUSED: u32 = 3;

#[derive(Clone, Copy)]
pub struct Workload {
    pub attempts: usize,
    /// The attempts start within this time.
    pub span: Millis,
    /// Adds killed processes, backlogs of sends, reused numbers, SIDR, XRC and path migration.
    pub rough: bool,
    pub reboots: usize,
    pub upgrades: usize,
    /// Whether MADs pass during an upgrade: first through the C code, and then through the new
    /// module before it has the saved state.
    pub upgrades_take_time: bool,
    pub flushes: usize,
    pub limits: Limits,
}

/// What the card and the operator allow each function.
#[derive(Clone, Copy)]
pub struct Limits {
    pub quota: Option<u32>,
    /// With a limit, some applications also destroy their QP long before their cm_id.
    pub qps: Option<usize>,
    /// Whether the host can tell which QPs a function holds.
    pub qp_lookup: bool,
}

impl Limits {
    pub const AMPLE: Self = Self {
        quota: None,
        qps: None,
        qp_lookup: true,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fabric {
    InfiniBand,
    /// Each packet has a GRH, by which the driver picks a function before the core does.
    Routed,
    Roce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Client,
    Server,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Connection,
    Xrc,
    Sidr,
}

/// One client's attempt to reach one server.
pub struct Attempt {
    pub start: Millis,
    pub kind: Kind,
    /// The exponent of both response timeouts.
    pub timeout: u64,
    pub retries: u64,
    /// The reason with which the server's ib_cm answers the REQ by itself.
    pub turned_away: Option<u64>,
    /// So many REPs are called stale, for connections that the model does not have.
    pub stale_replies: u32,
    pub client: Conduct,
    pub server: Conduct,
}

/// How the application at one end behaves.
pub struct Conduct {
    pub node: Node,
    /// What its cm_id and its QP are numbered, if that number is free.
    pub id: Option<u32>,
    pub qpn: Option<u32>,
    /// How long it takes to answer a REQ, a REP or a SIDR_REQ.
    pub decides_after: Millis,
    pub accepts: bool,
    /// It gives up its handshake this long after its REQ or REP.
    pub patience: Option<Millis>,
    /// A client's data establishes the server's end without the RTU.
    pub sends_data: bool,
    pub disconnects_after: Millis,
    pub answers_dreq_after: Millis,
    pub migrates_after: Option<Millis>,
    pub destroys_qp_after: Option<Millis>,
    /// How long each of its requests waits in the send queue, where a kill cancels it.
    pub backlog: Millis,
    pub killed_after: Option<Millis>,
    /// Before Linux 7.3, the DREQ of a killed process could be cancelled too.
    pub last_dreq_leaves: bool,
}

#[derive(Clone, Copy, Debug, Hash)]
pub enum Mishap {
    Crash(Node),
    Boot(Node),
    Flush(u8),
    Upgrade(Stage),
}

/// The steps of an upgrade, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    HandBack,
    TakeOver,
    Restore,
}

pub struct Plan {
    pub seed: u64,
    pub fabric: Fabric,
    /// The kind of C code that the host's kernel has.
    pub c_code: Interim,
    pub limits: Limits,
    pub attempts: Vec<Attempt>,
    pub mishaps: Vec<(Millis, Mishap)>,
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }
}

impl Attempt {
    pub fn conduct(&self, side: Side) -> &Conduct {
        match side {
            Side::Client => &self.client,
            Side::Server => &self.server,
        }
    }
}

impl Conduct {
    /// An application that does everything at once, and to which nothing happens.
    pub fn plain(node: Node) -> Self {
        Self {
            node,
            id: None,
            qpn: None,
            decides_after: 0,
            accepts: true,
            patience: None,
            sends_data: false,
            disconnects_after: 0,
            answers_dreq_after: 0,
            migrates_after: None,
            destroys_qp_after: None,
            backlog: 0,
            killed_after: None,
            last_dreq_leaves: true,
        }
    }
}

impl Plan {
    pub fn new(seed: u64, workload: Workload) -> Self {
        let fabric = [Fabric::InfiniBand, Fabric::Roce, Fabric::Routed][seed as usize % 3];
        let mut dice = Dice(Rng::with_seed(seed));
        let attempts = (0..workload.attempts).map(|_| dice.attempt(workload, fabric));
        let attempts = attempts.collect();

        let mut mishaps = Vec::new();
        for _ in 0..workload.reboots {
            let (node, time) = (dice.pick(&NODES[1..]), dice.up_to(2 * workload.span));
            mishaps.push((time, Mishap::Crash(node)));
            mishaps.push((time + 1000 + dice.up_to(40_000), Mishap::Boot(node)));
        }
        let mut time = 0;
        for _ in 0..workload.upgrades {
            time += dice.up_to(2 * workload.span / workload.upgrades as Millis);
            for stage in [Stage::HandBack, Stage::TakeOver, Stage::Restore] {
                mishaps.push((time, Mishap::Upgrade(stage)));
                if workload.upgrades_take_time {
                    // A second or two is usual. One that is interrupted waits for the operator.
                    time += dice.time(&[2000, 2000, 20_000, 100_000]);
                }
            }
        }
        for _ in 0..workload.flushes {
            let flush = Mishap::Flush(dice.pick(&[0, 1, 2, 3]));
            mishaps.push((dice.up_to(2 * workload.span), flush));
        }
        Self {
            seed,
            fabric,
            c_code: [Interim::Timed, Interim::Untimed][seed as usize % 2],
            limits: workload.limits,
            attempts,
            mishaps,
        }
    }
}

struct Dice(Rng);

impl Dice {
    fn chance(&mut self, probability: f64) -> bool {
        self.0.f64() < probability
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn up_to(&mut self, limit: Millis) -> Millis {
        self.0.u64(..limit)
    }

    /// A time below one of `limits`, so that races of a millisecond are as common as long waits.
    fn time(&mut self, limits: &[Millis]) -> Millis {
        let limit = self.pick(limits);
        self.up_to(limit)
    }

    fn sometimes(&mut self, probability: f64, limits: &[Millis]) -> Option<Millis> {
        self.chance(probability).then(|| self.time(limits))
    }

    fn attempt(&mut self, workload: Workload, fabric: Fabric) -> Attempt {
        let (client, server) = loop {
            match (self.pick(&NODES), self.pick(&NODES)) {
                (Node::Peer(_), Node::Peer(_)) => {}
                (client, server) if client != server => break (client, server),
                _ => {}
            }
        };
        let mut attempt = Attempt {
            start: self.up_to(workload.span),
            kind: Kind::Connection,
            timeout: 20,
            retries: self.pick(&[15, 15, 15, 7, 3]),
            turned_away: self.chance(0.06).then(|| self.pick(&[8, 10])),
            stale_replies: (0..).find(|_| !self.chance(0.05)).unwrap(),
            client: self.conduct(client, 0.05, 0.1),
            server: self.conduct(server, 0.08, 0.05),
        };
        if workload.rough {
            attempt.kind = match self.0.u8(..10) {
                0 => Kind::Sidr,
                1 => Kind::Xrc,
                _ => Kind::Connection,
            };
            attempt.timeout = self.pick(&[20, 20, 20, 20, 18, 22, 24]);
            self.roughen(&mut attempt.client, fabric);
            self.roughen(&mut attempt.server, fabric);
            if self.chance(0.1) {
                attempt.server.disconnects_after = attempt.client.disconnects_after;
            }
        }
        if workload.limits.qps.is_some() {
            attempt.client.destroys_qp_after = self.sometimes(0.1, &[10, 200_000]);
            attempt.server.destroys_qp_after = self.sometimes(0.1, &[10, 200_000]);
        }
        attempt
    }

    fn conduct(&mut self, node: Node, rejects: f64, gives_up: f64) -> Conduct {
        Conduct {
            decides_after: self.time(&[50, 50, 50, 50, 200_000]),
            accepts: !self.chance(rejects),
            patience: self.sometimes(gives_up, &[20_000]),
            sends_data: self.chance(0.5),
            disconnects_after: self.up_to(4_000_000),
            ..Conduct::plain(node)
        }
    }

    fn roughen(&mut self, conduct: &mut Conduct, fabric: Fabric) {
        conduct.id = self.chance(0.4).then(|| self.0.u32(1..=REUSED));
        conduct.qpn = self.chance(0.2).then(|| self.0.u32(1..=REUSED));
        conduct.disconnects_after = self.time(&[10, 10_000, 200_000, 4_000_000]);
        conduct.answers_dreq_after = self.sometimes(0.2, &[10, 10_000, 200_000]).unwrap_or(0);
        conduct.backlog = self.sometimes(0.15, &[10, 10_000, 200_000]).unwrap_or(0);
        conduct.killed_after = self.sometimes(0.2, &[100, 10_000, 200_000, 2_000_000]);
        conduct.last_dreq_leaves = self.chance(0.5);
        if fabric != Fabric::Roce {
            conduct.migrates_after = self.sometimes(0.15, &[10, 10_000, 200_000]);
        }
    }
}
