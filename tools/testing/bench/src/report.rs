// SPDX-License-Identifier: GPL-2.0

//! Figures, their targets, and the tables that show them. The tables are reStructuredText, and go
//! into the manual as they are.

use std::fmt::Write;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Table {
    Lives,
    Traced,
    Neighbour,
    Messages,
    Memory,
    Holds,
    Pauses,
    Card,
}

impl Table {
    /// Each with its heading, and the decimals of its figures.
    const ALL: [(Self, &'static str, usize); 8] = [
        (Self::Lives, "Instructions for a life", 0),
        (Self::Traced, "Instructions for a life while watched", 0),
        (Self::Neighbour, "Instructions for one REQ", 0),
        (Self::Messages, "Instructions for each part of a life", 0),
        (Self::Memory, "Memory", 0),
        (Self::Holds, "Seconds until a hold of 30 s ends", 1),
        (Self::Pauses, "Millions of instructions", 2),
        (Self::Card, "Instructions for a MAD on the card", 0),
    ];
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtMost(f64),
    /// At most so many percent of the baseline's figure.
    Percent(f64),
}

pub struct Figure {
    table: Table,
    label: String,
    value: f64,
    target: Target,
}

impl Figure {
    pub fn new(table: Table, label: impl Into<String>, value: f64, target: Target) -> Self {
        Self {
            table,
            label: label.into(),
            value,
            target,
        }
    }

    /// The mean of each figure over several runs of one workload.
    pub fn means(mut runs: Vec<Vec<Self>>) -> Vec<Self> {
        let count = runs.len() as f64;
        let mut means = runs.pop().unwrap_or_default();
        for (place, mean) in means.iter_mut().enumerate() {
            let others: f64 = runs.iter().map(|run| run[place].value).sum();
            mean.value = (mean.value + others) / count;
        }
        means
    }
}

struct Row {
    figure: Figure,
    baseline: Option<f64>,
}

impl Row {
    fn percent(&self) -> Option<f64> {
        let baseline = self.baseline.filter(|&baseline| baseline > 0.0)?;
        Some(100.0 * self.figure.value / baseline)
    }

    fn holds(&self) -> Option<bool> {
        match self.figure.target {
            Target::None => None,
            Target::AtMost(most) => Some(self.figure.value <= most),
            Target::Percent(most) => Some(self.figure.value <= self.baseline? * most / 100.0),
        }
    }

    fn cells(&self, decimals: usize) -> [String; 6] {
        let show = |value| grouped(value, decimals);
        let percent = match (self.figure.table, self.figure.target) {
            // Leftovers are so small that the kernel's own ups and downs would set the ratio.
            (Table::Memory | Table::Holds, Target::AtMost(_)) => None,
            _ => self.percent(),
        };
        let target = match self.figure.target {
            Target::None => String::new(),
            Target::AtMost(most) => show(most),
            Target::Percent(most) => format!("{most:.0}%"),
        };
        let verdict = self.holds().map(|holds| if holds { "yes" } else { "NO" });
        [
            self.figure.label.clone(),
            self.baseline.map(show).unwrap_or_default(),
            show(self.figure.value),
            percent.map(|it| format!("{it:.0}%")).unwrap_or_default(),
            target,
            verdict.unwrap_or_default().into(),
        ]
    }
}

/// A number with commas between its thousands.
pub fn grouped(value: impl Into<f64>, decimals: usize) -> String {
    let mut text = format!("{:.decimals$}", value.into());
    if text.trim_end_matches(['0', '.']) == "-" {
        text.remove(0);
    }
    let mut at = text.find('.').unwrap_or(text.len());
    while at > 3 + usize::from(text.starts_with('-')) {
        at -= 3;
        text.insert(at, ',');
    }
    text
}

/// The module's figures beside those of a baseline.
#[derive(Default)]
pub struct Report {
    rows: Vec<Row>,
}

impl Report {
    pub fn add(&mut self, baseline: &[Figure], module: Vec<Figure>) {
        self.rows.extend(module.into_iter().map(|figure| {
            let same = |it: &&Figure| it.table == figure.table && it.label == figure.label;
            let baseline = baseline.iter().find(same).map(|it| it.value);
            Row { figure, baseline }
        }));
    }

    /// Keeps only the lives, and gives them all this target.
    pub fn judge_lives_by(&mut self, target: Target) {
        self.rows.retain(|row| row.figure.table == Table::Lives);
        for row in &mut self.rows {
            row.figure.target = target;
        }
    }

    pub fn missed(&self) -> Vec<&str> {
        let missed = self.rows.iter().filter(|row| row.holds() == Some(false));
        missed.map(|row| row.figure.label.as_str()).collect()
    }

    fn rows(&self, table: Table) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |it| it.figure.table == table)
    }

    /// The rows that have a baseline, as tab-separated table, label, baseline and module.
    pub fn to_saved(&self) -> String {
        let line = |Row { figure, baseline }: &Row| {
            let (table, label, value) = (figure.table, &figure.label, figure.value);
            Some(format!(
                "{table:?}\t{label}\t{:.0}\t{value:.0}\n",
                (*baseline)?
            ))
        };
        self.rows.iter().filter_map(line).collect()
    }

    fn range_of_lives(&self) -> Option<String> {
        let percents = || self.rows(Table::Lives).filter_map(Row::percent);
        let (best, worst) = (percents().reduce(f64::min)?, percents().reduce(f64::max)?);
        Some(format!(
            "The best ratio is {best:.0}%, and the worst {worst:.0}%.\n\n"
        ))
    }

    pub fn tables(&self, baseline: &str) -> String {
        let mut text = String::new();
        for (table, heading, decimals) in Table::ALL {
            let heading = [heading, baseline, "Module", "Ratio", "At most", "Holds"];
            let rows: Vec<_> = self.rows(table).map(|row| row.cells(decimals)).collect();
            if !rows.is_empty() {
                text += &simple_table(&heading.map(String::from), &rows);
            }
            if table == Table::Lives {
                text.extend(self.range_of_lives());
            }
        }
        let missed = self.missed();
        if !missed.is_empty() {
            text += &format!(
                "**These miss their targets:**\n\n- {}\n\n",
                missed.join("\n- ")
            );
        }
        text
    }
}

/// The baseline's and the module's figure in a row of [`Report::to_saved`].
pub fn saved_figure(saved: &str, label: &str) -> Option<[f64; 2]> {
    let (_, rest) = saved.split_once(&format!("\t{label}\t"))?;
    let (baseline, module) = rest.lines().next()?.split_once('\t')?;
    Some([baseline.parse().ok()?, module.parse().ok()?])
}

fn simple_table(heading: &[String; 6], rows: &[[String; 6]]) -> String {
    let columns = (0..6).filter(|&at| rows.iter().any(|row| !row[at].is_empty()));
    let width = |at: usize| rows.iter().chain([heading]).map(|row| row[at].len()).max();
    let widths: Vec<_> = columns.map(|at| (at, width(at).unwrap_or(0))).collect();
    let rule = std::array::from_fn(|at| "=".repeat(width(at).unwrap_or(0)));

    let mut text = String::new();
    for row in [&rule, heading, &rule]
        .into_iter()
        .chain(rows)
        .chain([&rule])
    {
        let pad = |&(at, width): &(usize, usize)| match at {
            0 => format!("{:<width$}", row[at]),
            _ => format!("{:>width$}", row[at]),
        };
        let cells: Vec<_> = widths.iter().map(pad).collect();
        _ = writeln!(text, "{}", cells.join(" ").trim_end());
    }
    text + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_grouped() {
        assert_eq!(grouped(1_234_567.891, 2), "1,234,567.89");
        assert_eq!(grouped(-123, 0), "-123");
        assert_eq!(grouped(-1234, 0), "-1,234");
    }

    #[test]
    fn zero_has_no_sign() {
        assert_eq!(grouped(-0.3, 0), "0");
        assert_eq!(grouped(-0.001, 2), "0.00");
        assert_eq!(grouped(-0.3, 1), "-0.3");
    }

    #[test]
    fn each_target_is_judged_where_it_can_be() {
        let life = |label, value, target| Figure::new(Table::Lives, label, value, target);
        let mut report = Report::default();
        let share = Target::Percent(40.0);
        report.add(
            &[life("a", 100.0, share), life("b", 100.0, share)],
            vec![
                life("a", 40.0, share),
                life("b", 41.0, share),
                life("no baseline", 99.0, share),
                life("c", 3.0, Target::AtMost(2.0)),
            ],
        );
        assert_eq!(report.missed(), ["b", "c"]);
        assert_eq!(saved_figure(&report.to_saved(), "b"), Some([100.0, 41.0]));
        assert_eq!(saved_figure(&report.to_saved(), "no baseline"), None);
    }
}
