// SPDX-License-Identifier: GPL-2.0

//! The result of one check.

use anyhow::{bail, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Grade {
    Ok,
    /// Worth knowing, or impossible to tell.
    Warn,
    Fail,
}

#[derive(Clone)]
pub struct Finding {
    /// The check's name. Alerts select by it.
    pub check: &'static str,
    pub grade: Grade,
    /// The device that it is about, if any.
    pub device: Option<String>,
    pub detail: String,
}

impl Grade {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }

    pub fn finding(self, check: &'static str, detail: impl Into<String>) -> Finding {
        Finding {
            check,
            grade: self,
            device: None,
            detail: detail.into(),
        }
    }
}

impl Finding {
    pub fn about(self, device: &str) -> Self {
        Self {
            device: Some(device.into()),
            ..self
        }
    }

    pub fn has_failed(&self) -> bool {
        self.grade == Grade::Fail
    }

    /// Makes a failure a warning.
    pub fn excuse(&mut self) {
        if self.has_failed() {
            self.grade = Grade::Warn;
        }
    }
}

/// Fails with the first failure's words.
pub fn verdict(findings: &[Finding]) -> Result<()> {
    match findings.iter().find(|finding| finding.has_failed()) {
        Some(finding) => bail!("{}", finding.detail),
        None => Ok(()),
    }
}
