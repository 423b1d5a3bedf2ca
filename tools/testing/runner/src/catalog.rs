// SPDX-License-Identifier: GPL-2.0

//! Finds the selftests, and reads from their opening comments how each wants to be run.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use anyhow::{bail, ensure, Context, Result};

pub const DIRECTORY: &str = "tools/testing/selftests/mlx4_cm_pv";
pub const SUITES: [&str; 3] = ["test", "long", "debug"];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, PartialEq)]
pub struct Test {
    pub file: String,
    pub suites: Vec<String>,
    /// The series that it must run on, whatever `KERNEL` says.
    pub kernel: Option<String>,
    /// An option without which a kernel has nothing for this test to try.
    pub needs: Option<String>,
    /// Options for `scripts/vm`, or `None` for a test that runs in the sysroot.
    pub guest: Option<Vec<String>>,
    /// In the host's time, whatever the guest's clock does.
    pub timeout: Duration,
}

impl Test {
    fn parse(file: &str, text: &str) -> Result<Self> {
        let field = |key: &str| -> Option<Vec<String>> {
            text.lines()
                .map_while(|line| line.strip_prefix('#'))
                .find_map(|line| line.trim_start().strip_prefix(key))
                .map(|value| value.split_whitespace().map(String::from).collect())
        };
        let suites = field("suite:").unwrap_or_default();
        ensure!(
            !suites.is_empty() && suites.iter().all(|suite| SUITES.contains(&suite.as_str())),
            "its opening comment needs '# suite:' with some of {SUITES:?}"
        );
        let kernel = match field("kernel:").as_deref() {
            None => None,
            Some([series]) => Some(series.clone()),
            Some(_) => bail!("'# kernel:' takes one series, such as 6.12"),
        };
        let needs = match field("needs:").as_deref() {
            None => None,
            Some([option]) if option.starts_with("CONFIG_") => Some(option.clone()),
            Some(_) => bail!("'# needs:' takes one option, such as CONFIG_LIVEPATCH"),
        };
        let mut guest = match field("guest:") {
            Some(words) if words == ["none"] => None,
            Some(words) if words == ["default"] => Some(Vec::new()),
            Some(words) if words.first().is_some_and(|word| word.starts_with("--")) => Some(words),
            _ => bail!("its opening comment needs '# guest:' with none, default or vm's options"),
        };
        if let (Some(options), Some(series)) = (&mut guest, &kernel) {
            options.extend(["--kernel".into(), series.clone()]);
        }
        let timeout = match field("timeout:") {
            Some(words) => seconds(&words.join(" "))?,
            None => DEFAULT_TIMEOUT,
        };
        Ok(Self {
            file: file.into(),
            suites,
            kernel,
            needs,
            guest,
            timeout,
        })
    }

    /// The option that it needs and that a kernel's `.config` lacks.
    pub fn lacks(&self, config: &str) -> Option<&str> {
        let option = self.needs.as_deref()?;
        let is_set = |line: &str| line.split_once('=').is_some_and(|(name, _)| name == option);
        (!config.lines().any(is_set)).then_some(option)
    }

    pub fn name(&self) -> &str {
        short_name(&self.file)
    }

    pub fn path(&self) -> String {
        format!("{DIRECTORY}/{}", self.file)
    }
}

/// `quota`, given that or `test_quota.sh`.
pub fn short_name(file: &str) -> &str {
    let name = file.strip_prefix("test_").unwrap_or(file);
    name.strip_suffix(".sh").unwrap_or(name)
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse();
    let seconds =
        seconds.with_context(|| format!("timeout '{text}' is not a number of seconds"))?;
    Ok(Duration::from_secs(seconds))
}

pub fn discover() -> Result<Vec<Test>> {
    let mut tests = Vec::new();
    let entries = fs::read_dir(DIRECTORY)
        .with_context(|| format!("cannot read {DIRECTORY}; run this from the top"))?;
    for entry in entries {
        let entry = entry?;
        let file = entry.file_name().to_string_lossy().into_owned();
        if file.starts_with("test_") && file.ends_with(".sh") {
            let mode = entry.metadata()?.permissions().mode();
            ensure!(mode & 0o100 != 0, "{file} is not executable");
            let text = fs::read_to_string(entry.path())?;
            tests.push(Test::parse(&file, &text).context(file)?);
        }
    }
    tests.sort_by(|a, b| a.file.cmp(&b.file));
    Ok(tests)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Test> {
        Test::parse("test_x.sh", text)
    }

    #[test]
    fn reads_the_opening_comment() {
        let test = parse("#!/bin/bash\n# suite: test debug\n# guest: --cpus 2\n# timeout: 9\n");
        let test = test.unwrap();
        assert_eq!(test.name(), "x");
        assert_eq!(test.suites, ["test", "debug"]);
        assert_eq!(test.guest.unwrap(), ["--cpus", "2"]);
        assert_eq!(test.timeout.as_secs(), 9);
        assert_eq!(parse("# suite: long\n# guest: none").unwrap().guest, None);
    }

    #[test]
    fn a_test_with_its_own_kernel_gets_its_own_guest() {
        let test = parse("# suite: test\n# kernel: 6.12\n# guest: default").unwrap();
        assert_eq!(test.kernel.unwrap(), "6.12");
        assert_eq!(test.guest.unwrap(), ["--kernel", "6.12"]);
    }

    #[test]
    fn tells_which_option_a_kernel_lacks() {
        let test = parse("# suite: test\n# guest: none\n# needs: CONFIG_A").unwrap();
        assert_eq!(test.lacks("CONFIG_B=y\nCONFIG_A=y"), None);
        let config = "# CONFIG_A is not set\nCONFIG_AB=y";
        assert_eq!(test.lacks(config), Some("CONFIG_A"));
    }

    #[test]
    fn refuses_a_test_that_would_never_run() {
        for text in [
            "# guest: none",
            "# suite: tests\n# guest: none",
            "# suite: test",
            "# suite: test\ntrue\n# guest: none",
            "# suite: test\n# guest: none\n# timeout: soon",
            "# suite: test\n# guest: none\n# kernel: 6.1 6.12",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
