// SPDX-License-Identifier: GPL-2.0

//! Prometheus's text format, and the same as JSON.

use std::collections::BTreeMap;

use serde_json::{json, Number, Value};

pub type Labels<'a> = [(&'static str, &'a str)];

const PREFIX: &str = "mlx4_cm_pv_";

struct Family {
    help: &'static str,
    kind: &'static str,
    samples: Vec<Sample>,
}

struct Sample {
    /// What a histogram's sample adds to the family's name.
    suffix: &'static str,
    labels: BTreeMap<&'static str, String>,
    value: Number,
}

impl Sample {
    fn new(suffix: &'static str, labels: &Labels, value: Number) -> Self {
        let labels = labels.iter().map(|&(key, text)| (key, text.to_owned()));
        Self {
            suffix,
            labels: labels.collect(),
            value,
        }
    }

    fn line(&self, family: &str) -> String {
        let Self { suffix, value, .. } = self;
        let labels: Vec<_> = self
            .labels
            .iter()
            .map(|(key, text)| label(key, text))
            .collect();
        match labels.join(",").as_str() {
            "" => format!("{family}{suffix} {value}\n"),
            labels => format!("{family}{suffix}{{{labels}}} {value}\n"),
        }
    }

    fn json(&self) -> Value {
        let mut json = json!({ "labels": self.labels, "value": self.value });
        if !self.suffix.is_empty() {
            json["suffix"] = self.suffix.into();
        }
        json
    }
}

#[derive(Default)]
pub struct Families(BTreeMap<String, Family>);

impl Families {
    fn samples(&mut self, name: &str, help: &'static str, kind: &'static str) -> &mut Vec<Sample> {
        let family = self.0.entry(format!("{PREFIX}{name}")).or_insert(Family {
            help,
            kind,
            samples: Vec::new(),
        });
        &mut family.samples
    }

    /// Adds a gauge or, if the name ends as a counter's must, a counter.
    pub fn add(&mut self, name: &str, help: &'static str, labels: &Labels, value: u64) {
        let kind = match name.ends_with("_total") {
            true => "counter",
            false => "gauge",
        };
        (self.samples(name, help, kind)).push(Sample::new("", labels, value.into()));
    }

    /// Each of `buckets` is an upper bound, and the count between it and the one before.
    pub fn add_histogram(
        &mut self,
        name: &str,
        help: &'static str,
        labels: &Labels,
        buckets: &[(&str, u64)],
        sum: f64,
    ) {
        let samples = self.samples(name, help, "histogram");
        let mut count = 0_u64;
        for &(bound, within) in buckets {
            count = count.saturating_add(within);
            let labels = [labels, &[("le", bound)]].concat();
            samples.push(Sample::new("_bucket", &labels, count.into()));
        }
        samples.extend(Number::from_f64(sum).map(|sum| Sample::new("_sum", labels, sum)));
        samples.push(Sample::new("_count", labels, count.into()));
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for (name, family) in &self.0 {
            let Family { help, kind, .. } = family;
            text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
            text.extend(family.samples.iter().map(|sample| sample.line(name)));
        }
        text
    }

    pub fn json(&self) -> Value {
        let family = |(name, family): (&String, &Family)| {
            let samples: Value = family.samples.iter().map(Sample::json).collect();
            json!({ "name": name, "help": family.help, "type": family.kind, "samples": samples })
        };
        self.0.iter().map(family).collect()
    }
}

fn label(key: &str, text: &str) -> String {
    let text = text.replace('\\', r"\\").replace('"', r#"\""#);
    format!("{key}=\"{}\"", text.replace('\n', r"\n"))
}
