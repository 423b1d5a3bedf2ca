// SPDX-License-Identifier: GPL-2.0

//! Measures the C code and the module in one boot. It needs the stand-in device, and a guest in
//! which a nanosecond is an instruction. `Documentation/performance.rst` gives the method.

mod kernel;
mod measure;
mod report;
mod traffic;

use std::{env, fs};

use anyhow::{bail, ensure, Context, Result};
use cm_bench::HANDSHAKE;
use scenario::{kernel::Livepatch, script::Server};

use crate::{
    kernel::{seed_random_generator, Stopwatch},
    measure::{life, while_established, Life},
};

const USAGE: &str = "usage: cm-bench MODULE figures CONNECTIONS | cm-bench MODULE report TABLE";

const SIZES: [u32; 3] = [6_400, 64_000, 640_000];
const LARGEST: u32 = SIZES[2];
const TYPICAL: u32 = SIZES[1];

fn lives(sizes: &[u32]) -> Result<Vec<Life>> {
    let measure = |&connections| {
        eprintln!("{connections} connections...");
        life(connections, |_| Ok(()))
    };
    sizes.iter().map(measure).collect()
}

/// One size, ending in `name value` lines for a script.
fn figures(patch: &Livepatch, connections: u32) -> Result<()> {
    let legacy = life(connections, |_| Ok(()))?;
    patch.switch_to(Server::Module)?;
    let module = life(connections, |_| Ok(()))?;
    patch.switch_to(Server::CCode)?;
    report::size(&legacy, &module);
    report::messages(&legacy, &module);
    println!();
    println!("c_instructions {:.0}", legacy.cost());
    println!("module_instructions {:.0}", module.cost());
    println!("ratio_percent {:.0}", 100.0 * legacy.cost() / module.cost());
    println!("module_bytes {:.0}", module.bytes_each().ceil());
    println!("module_leftover_bytes {}", module.leftover_bytes);
    println!("module_longest_call {}", module.longest_call());
    Ok(())
}

fn report(patch: &Livepatch, table: &str) -> Result<()> {
    eprintln!("The C code:");
    let legacy = lives(&SIZES)?;
    eprintln!("The module:");
    patch.switch_to(Server::Module)?;
    let mut module = lives(&SIZES[..2])?;
    // The probes cost a few instructions a connection, at this size alone.
    let stopwatch = Stopwatch::start(&["run_cleanup", "post_patch", "pre_unpatch"])?;
    module.extend(lives(&[LARGEST])?);
    let longest_cleanup = stopwatch.longest("run_cleanup")?;
    patch.switch_to(Server::CCode)?;

    eprintln!("Attach and detach...");
    while_established(LARGEST, || {
        patch.switch_to(Server::Module)?;
        Ok(patch.switch_to(Server::CCode)?)
    })?;
    let (attach, detach) = (
        stopwatch.longest("post_patch")?,
        stopwatch.longest("pre_unpatch")?,
    );
    drop(stopwatch);

    // The C code makes the entries, and then all five MADs go through the module.
    eprintln!("Inherited ids...");
    let inherited = life(TYPICAL, |traffic| {
        traffic.run(&HANDSHAKE[..2])?;
        Ok(patch.switch_to(Server::Module)?)
    })?;
    patch.switch_to(Server::CCode)?;

    for (legacy, module) in legacy.iter().zip(&module) {
        report::size(legacy, module);
    }
    report::messages(&legacy[1], &module[1]);
    report::inherited(&legacy[1], &inherited);
    report::pauses(&legacy[2], &module[2], longest_cleanup, attach, detach);
    fs::write(table, report::table(&legacy, &module))
        .with_context(|| format!("cannot write {table}"))
}

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [module, verb, value] = &arguments[..] else {
        bail!(USAGE);
    };
    let image = fs::read(module).with_context(|| format!("cannot read {module}"))?;
    let patch = Livepatch {
        module: Some(&image),
    };
    seed_random_generator()?;
    match verb.as_str() {
        "figures" => {
            let connections = value.parse().unwrap_or(0);
            ensure!(connections > 0, "'{value}' is no number of connections");
            figures(&patch, connections)
        }
        "report" => report(&patch, value),
        _ => bail!(USAGE),
    }
}
