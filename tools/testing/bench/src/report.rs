// SPDX-License-Identifier: GPL-2.0

//! The tables that `make bench` prints.

use crate::measure::{instructions, Life};

fn heading(title: &str) {
    println!(
        "\n{title:<48}{:>10}{:>10}{:>8}",
        "C code", "module", "ratio"
    );
}

fn row(label: &str, legacy: &Life, module: &Life, figure: impl Fn(&Life) -> f64) {
    let (legacy, module) = (figure(legacy), figure(module));
    let ratio = match legacy > 0.0 && module > 0.0 {
        true => format!("{:.2}", legacy / module),
        false => "-".into(),
    };
    println!("  {label:<46}{legacy:>10.0}{module:>10.0}{ratio:>8}");
}

fn millions(instructions: u64) -> f64 {
    instructions as f64 / 1e6
}

pub fn size(legacy: &Life, module: &Life) {
    heading(&format!("{} connections", module.connections));
    let row = |label, figure: fn(&Life) -> f64| row(label, legacy, module, figure);
    row("instructions a connection", Life::cost);
    row("  in the handlers", |life| life.each(life.handlers()));
    row("  in timer work", |life| life.each(life.timers));
    row("bytes an established connection", Life::bytes_each);
    row("KiB left once all have expired", |life| {
        life.leftover_bytes as f64 / 1024.0
    });
}

pub fn messages(legacy: &Life, module: &Life) {
    heading(&format!("Instructions a MAD, at {}", module.connections));
    for (number, kind) in module.costs().enumerate() {
        let way = if kind.outbound { "out" } else { "in" };
        row(&format!("{} {way}", kind.message), legacy, module, |life| {
            let cost = life.costs().nth(number);
            cost.map_or(0.0, |cost| cost.instructions as f64 / cost.calls as f64)
        });
    }
}

pub fn inherited(legacy: &Life, inherited: &Life) {
    row(
        "a whole life on inherited ids",
        legacy,
        inherited,
        Life::cost,
    );
}

pub fn pauses(legacy: &Life, module: &Life, cleanup: u64, attach: u64, detach: u64) {
    heading(&format!(
        "Millions of instructions, at {}",
        module.connections
    ));
    row("all disconnect at once", legacy, module, |life| {
        millions(instructions(&life.teardown))
    });
    let call = module.longest_call();
    for (label, instructions) in [
        ("longest handler call", call),
        ("longest cleanup batch", cleanup),
        ("longest wait and run together", call + call.max(cleanup)),
        ("pause to attach", attach),
        ("pause to detach", detach),
    ] {
        println!("  {label:<46}{:>20.2}", millions(instructions));
    }
}

/// What the plot is drawn from.
pub fn table(legacy: &[Life], module: &[Life]) -> String {
    let mut table = "# connections, instructions (C, module), bytes (C, module)\n".to_owned();
    for (legacy, module) in legacy.iter().zip(module) {
        table += &format!(
            "{} {:.0} {:.0} {:.0} {:.0}\n",
            module.connections,
            legacy.cost(),
            module.cost(),
            legacy.bytes_each(),
            module.bytes_each()
        );
    }
    table
}
