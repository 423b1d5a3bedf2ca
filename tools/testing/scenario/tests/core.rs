// SPDX-License-Identifier: GPL-2.0

//! The project's scenarios hold on the core, and wrong ones do not.

use protocol::SimulatedDevice;
use scenario::script::{Action, Change, Scenario};
use scenario::{host, parse::parse};
use std::fs;

/// The project's scenarios that the core can run, each with its file's name.
fn scenarios() -> Vec<(String, Scenario)> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../scenarios");
    let mut all = Vec::new();
    for file in fs::read_dir(folder).unwrap() {
        let path = file.unwrap().path();
        let name = path.file_name().unwrap().to_string_lossy().into_owned();
        let scenarios = parse(&fs::read(&path).unwrap()).expect(&name);
        let runnable = scenarios.into_iter().filter(host::can_run);
        all.extend(runnable.map(|scenario| (name.clone(), scenario)));
    }
    assert!(all.len() > 100, "only {} scenarios were found", all.len());
    all
}

#[test]
fn every_scenario_holds() {
    let mut failures = Vec::new();
    for (file, scenario) in scenarios() {
        let failure = (0..4).find_map(|seed| host::run(&scenario, seed));
        failures.extend(failure.map(|failure| format!("{file}:{failure}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The entries and counters after each step, with an upgrade after the steps that `upgrades` picks.
/// They also show a changed result on a line that accepts any.
fn history(scenario: &Scenario, upgrades: impl Fn(usize) -> bool) -> Result<Vec<String>, String> {
    let mut history = Vec::new();
    let note = |core: &mut SimulatedDevice| {
        if upgrades(history.len()) {
            core.upgrade();
        }
        let mut entries = core.entries();
        // A new module numbers its wire ids afresh, and another function's may be the peer's id.
        for entry in &mut entries {
            entry.pv_cm_id = 0;
            entry.peer_cm_id = entry
                .peer_cm_id
                .map(|id| if id >> 31 == 0 { 0 } else { id });
        }
        entries.sort_by_key(|entry| (entry.function.number(), entry.sl_cm_id));
        history.push(format!("{entries:?} {:?}", core.map.stats()));
    };
    match host::run_with(scenario, 0, note) {
        Some(failure) => Err(failure.to_string()),
        None => Ok(history),
    }
}

#[test]
fn an_upgrade_after_any_step_changes_nothing() {
    for (file, scenario) in scenarios() {
        // The test above reports a scenario that fails by itself.
        let Ok(expected) = history(&scenario, |_| false) else {
            continue;
        };
        for chosen in (0..expected.len()).map(Some).chain([None]) {
            let place = format!("{file}: {}, upgraded after step {chosen:?}", scenario.name);
            let found = history(&scenario, |step| chosen.is_none_or(|chosen| chosen == step));
            let found = found.unwrap_or_else(|failure| panic!("{place}: {failure}"));
            for (step, (found, expected)) in found.iter().zip(&expected).enumerate() {
                assert_eq!(found, expected, "{place}, at step {step}");
            }
        }
    }
}

#[test]
fn each_scenario_of_upgrade_cm_fails_if_nothing_is_restored() {
    let mut scenarios = scenarios();
    scenarios.retain(|(file, _)| file == "upgrade.cm");
    assert!(!scenarios.is_empty());
    for (_, scenario) in scenarios {
        let mut steps = scenario.steps().into_iter();
        let forget = |core: &mut SimulatedDevice| {
            if steps.next().unwrap().1.action == Action::Change(Change::Upgrade) {
                core.reload();
            }
        };
        assert!(
            host::run_with(&scenario, 0, forget).is_some(),
            "{}",
            scenario.name
        );
    }
}

#[test]
fn each_kind_of_wrong_result_fails() {
    let wrong = [
        ("out req vf=1 local=A -> drop", "it passed"),
        ("out rtu vf=2 local=A -> pass local=P", "it was dropped"),
        ("out req vf=1 local=A -> pass", "local is"),
        ("out req vf=2 local=A -> pass local=P", "local is"),
        ("out req vf=1 local=A -> pass local=Q", "are both"),
        ("out rej vf=1 about=0 -> pass local=Q", "wire id Q is 0"),
        ("in rep remote=P -> pass vf=1 remote=B", "remote is"),
        ("in rep remote=P -> pass vf=2 remote=A", "to function 1"),
    ];
    for (line, cause) in wrong {
        let text = format!("scenario s\n0 out req vf=1 local=A -> pass local=P\n1 {line}");
        let failure = host::run(&parse(text.as_bytes()).unwrap()[0], 0).expect(line);
        assert_eq!(failure.line, 3);
        assert!(failure.cause.contains(cause), "{line}: {failure}");
    }
}
