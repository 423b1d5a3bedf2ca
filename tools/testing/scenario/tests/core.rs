// SPDX-License-Identifier: GPL-2.0

//! The project's scenarios hold on the core, and wrong ones do not.

use scenario::{host, parse::parse};
use std::fs;

#[test]
fn every_scenario_holds() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../scenarios");
    let (mut ran, mut failures) = (0, Vec::new());
    for file in fs::read_dir(folder).unwrap() {
        let path = file.unwrap().path();
        let name = path.file_name().unwrap().to_string_lossy();
        let scenarios = parse(&fs::read(&path).unwrap()).expect(&name);
        for scenario in scenarios.iter().filter(|scenario| host::can_run(scenario)) {
            ran += 1;
            let failure = (0..4).find_map(|seed| host::run(scenario, seed));
            failures.extend(failure.map(|failure| format!("{name}:{failure}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(ran > 100, "only {ran} scenarios were found");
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
