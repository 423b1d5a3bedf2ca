// SPDX-License-Identifier: GPL-2.0

//! The project's scenarios hold on the core, and wrong ones do not.

use protocol::{EntryView, Figure, Function, SimulatedDevice, State, Stats};
use scenario::play::Failure;
use scenario::script::{Action, Change, Scenario};
use scenario::{host, parse::parse};
use std::collections::BTreeMap;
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

/// The C code may have seen the answer that was awaited, so after an upgrade none counts as late.
const TIMEOUTS: [Figure; 5] = [
    Figure::ReqTimeouts,
    Figure::MraTimeouts,
    Figure::RepTimeouts,
    Figure::DreqTimeouts,
    Figure::SidrReqTimeouts,
];

#[derive(Default)]
struct History {
    /// The entries and counters after each step. They also show a changed result on a line that
    /// accepts any.
    steps: Vec<(Vec<EntryView>, Stats)>,
    failure: Option<Failure>,
    /// The entries that an upgrade met before their REP. The C code may have seen that, and the RTU.
    in_doubt: Vec<(Function, u32)>,
}

impl History {
    /// Runs a scenario, with an upgrade after the steps that `upgrades` picks.
    fn of(scenario: &Scenario, seed: u64, upgrades: impl Fn(usize) -> bool) -> Self {
        let mut history = Self::default();
        let note = |core: &mut SimulatedDevice| {
            if upgrades(history.steps.len()) {
                let mut early = core.entries();
                early.retain(|entry| matches!(entry.state, State::ReqSent | State::MraSent));
                history.in_doubt.extend(early.iter().map(owner));
                core.upgrade_through(host::c_code(seed));
            }
            let mut entries = core.entries();
            // A new module numbers its wire ids afresh, and another function's may be the peer's id.
            for entry in &mut entries {
                entry.pv_cm_id = 0;
                entry.peer_cm_id = entry
                    .peer_cm_id
                    .map(|id| if id >> 31 == 0 { 0 } else { id });
            }
            entries.sort_by_key(owner);
            history.steps.push((entries, core.map.stats()));
        };
        history.failure = host::run_with(scenario, seed, note);
        history
    }

    /// The one difference that is allowed: an entry that is in doubt is taken to be alive.
    fn check_against(&self, expected: &Self) -> Result<(), String> {
        for (step, (found, expected)) in self.steps.iter().zip(&expected.steps).enumerate() {
            let is_kept = |entry: &EntryView| {
                self.in_doubt.contains(&owner(entry))
                    && entry.deadline.is_none()
                    && !expected.0.contains(entry)
            };
            if found.0.iter().any(is_kept) {
                break;
            }
            if found.0 != expected.0 {
                return Err(format!(
                    "step {step} left {:?}, not {:?}",
                    found.0, expected.0
                ));
            }
            for figure in Figure::ALL {
                let [found, expected] = [&found.1, &expected.1].map(|stats| stats.get(figure));
                let is_right =
                    found == expected || (TIMEOUTS.contains(&figure) && found < expected);
                if !is_right {
                    return Err(format!(
                        "step {step} left {figure:?} at {found}, not {expected}"
                    ));
                }
            }
        }
        // A MAD may pass for an entry that is kept, and none may be dropped.
        match &self.failure {
            Some(failure)
                if self.in_doubt.is_empty() || !failure.cause.starts_with("it passed") =>
            {
                Err(failure.to_string())
            }
            _ => Ok(()),
        }
    }
}

fn owner(entry: &EntryView) -> (Function, u32) {
    (entry.function, entry.sl_cm_id)
}

#[test]
fn an_upgrade_after_any_step_loses_nothing() {
    let mut losses = BTreeMap::new();
    for (file, scenario) in scenarios() {
        for seed in [0, 1] {
            let expected = History::of(&scenario, seed, |_| false);
            // The test above reports a scenario that fails by itself.
            if expected.failure.is_some() {
                continue;
            }
            for chosen in (0..expected.steps.len()).map(Some).chain([None]) {
                let upgrades = |step| chosen.is_none_or(|chosen| chosen == step);
                if let Err(cause) = History::of(&scenario, seed, upgrades).check_against(&expected)
                {
                    let name = format!("{}, {:?}", scenario.name, host::c_code(seed));
                    let account = format!("{file}, upgraded after step {chosen:?}: {cause}");
                    losses.entry(name).or_insert(account);
                }
            }
        }
    }
    assert!(losses.is_empty(), "{losses:#?}");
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
