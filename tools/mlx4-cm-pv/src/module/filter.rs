// SPDX-License-Identifier: GPL-2.0

//! Choosing the lines of a listing, and counting those that lack what the choice depends on.

use std::net::IpAddr;

use anyhow::Result;

use super::listing::Line;
use super::selection;
use super::snapshot::Snapshot;
use crate::host::Host;
use crate::output::{services, warn};

/// The options that `connections` and `failures` share.
#[derive(clap::Args)]
pub struct Options {
    /// Only this device's
    #[arg(short, long)]
    device: Option<String>,

    /// Only this function's: a number (0 is the PF), a name or a PCI address
    #[arg(short, long)]
    function: Option<String>,

    /// Only those with this IP address or GID at the other end
    ///
    /// A connection from before the load has no known peer or service, and one of IPoIB or SRP has
    /// only a GID. The rows that cannot be judged for that are counted on standard error.
    #[arg(short, long, value_name = "ADDRESS", value_parser = parse_peer)]
    peer: Option<IpAddr>,

    /// Only those for this port, or for a service such as nvme, nfs, iser, srp, rds or ipoib
    #[arg(long, value_parser = services::parse)]
    service: Option<String>,
}

pub struct Filter {
    options: Options,
    /// The device and number of each function that `--function` means.
    owners: Vec<(String, u32)>,
    unjudged: u64,
}

/// An address has several spellings, so it is compared as a number.
fn parse_peer(text: &str) -> Result<IpAddr, &'static str> {
    let address = text.parse().map(|address: IpAddr| address.to_canonical());
    address.map_err(|_| "expected an IP address or a GID, such as 192.0.2.2 or fe80::2:c903:0:1")
}

impl Filter {
    /// Reads the devices too.
    pub fn new(host: &Host, options: Options) -> Result<(Self, Snapshot)> {
        let snapshot = selection::served(host, options.device.as_deref())?;
        snapshot.settings_error.iter().for_each(warn);
        let mut owners = Vec::new();
        if let Some(word) = &options.function {
            for (device, function) in selection::functions(&snapshot, word)? {
                owners.push((device.name.clone(), function.id.number));
            }
        }
        let filter = Self {
            options,
            owners,
            unjudged: 0,
        };
        Ok((filter, snapshot))
    }

    /// Whether the line is known to match every option.
    pub fn admits(&mut self, line: &Line) -> bool {
        let options = &self.options;
        // Each option that was given answers yes, no, or `None` for "cannot tell".
        let answers = [
            (options.device.as_deref()).map(|name| Some(name == line.device)),
            (options.function.as_deref()).map(|word| self.is_owner(word, line)),
            options.peer.map(|wanted| is_peer(wanted, line)),
            (options.service.as_deref()).map(|wanted| is_service(wanted, line)),
        ];
        if answers.contains(&Some(Some(false))) {
            return false;
        }
        let is_unjudged = answers.contains(&Some(None));
        self.unjudged += u64::from(is_unjudged);
        !is_unjudged
    }

    fn is_owner(&self, word: &str, line: &Line) -> Option<bool> {
        let number = line.function()?;
        // A number means that function of any device.
        let is_any_device = word.parse::<u32>().is_ok();
        let mut owners = self.owners.iter();
        Some(owners.any(|owner| owner.1 == number && (is_any_device || owner.0 == line.device)))
    }

    /// Keeps an empty list from being taken for proof that nothing happened.
    pub fn warn_of_unjudged(&self) {
        let count = self.unjudged;
        let rows = if count == 1 { "row" } else { "rows" };
        if count != 0 {
            warn(format_args!(
                "{count} more {rows} cannot be judged, for lack of a known function, service or \
                 address of that kind; leave the filter out to see all"
            ));
        }
    }
}

fn is_peer(wanted: IpAddr, line: &Line) -> Option<bool> {
    let peer = parse_peer(line.text("peer")?).ok()?;
    // Only rdma_cm gives an IP address, and its service is a port. On RoCE a GID may be one too.
    let has_port = line.number("service").is_some();
    let is_gid = peer.is_ipv6() && !has_port;
    // A subnet's prefix begins with fe80 or fec0.
    let is_gid_wanted = matches!(wanted, IpAddr::V6(gid) if gid.segments()[0] & 0xff80 == 0xfe80);
    (peer == wanted || is_gid == is_gid_wanted).then_some(peer == wanted)
}

fn is_service(wanted: &str, line: &Line) -> Option<bool> {
    let service = line.text("service")?;
    Some(service == wanted || services::name(service) == Some(wanted))
}
