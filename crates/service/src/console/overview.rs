//! The first page: how pushes are faring, and where they are not.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use askama::Template;
use axum::extract::RawQuery;
use lasthop_push::Receipt;
use serde::Deserialize;

use super::search::{self, Search};
use super::session::Operator;
use super::{App, Result, fields, render, words};
use crate::db::{self, Tx};
use crate::ids::{Millis, Serial};
use crate::store::State;
use crate::store::ledger::{self, Filter};
use crate::store::summary::{self, Setback};

#[derive(Template)]
#[template(path = "overview.html")]
struct Page {
    operator: Operator,
    window: &'static Window,
    figures: Figures,
}

/// A stretch of time that ends now, and the bars that it is cut into: a multiple of four.
struct Window {
    name: &'static str,
    bars: i64,
    bar_minutes: i64,
}

struct Figures {
    now: Millis,
    has_records: bool,
    backlog: i64,
    oldest: Option<Duration>,
    /// Where each bar begins, and where the last one ends.
    edges: Vec<Millis>,
    /// A count for each bar.
    series: Vec<(State, Vec<i64>)>,
    refusals: Vec<Setback>,
    failing: Vec<Failing>,
    is_sampled: bool,
}

struct Failing {
    setback: Setback,
    /// What its latest failure was.
    message: String,
    /// The state of the newest delivery to it.
    newest: Option<State>,
}

/// In a chart that is 100 high, where a bar is 10 wide.
struct Bar {
    x: usize,
    link: String,
    label: String,
    blocks: Vec<(State, f64, f64)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    last: String,
}

pub(super) async fn show(node: App, operator: Operator, RawQuery(query): RawQuery) -> Result {
    let Options { last } = fields(query)?;
    let window = WINDOWS
        .iter()
        .find(|it| it.name == last)
        .unwrap_or(&WINDOWS[1]);
    let figures = node.database.read(|tx| Figures::read(tx, window)).await?;
    Ok(render(&Page {
        operator,
        window,
        figures,
    }))
}

impl Figures {
    fn read(tx: &mut Tx<'_>, window: &Window) -> db::Result<Self> {
        let (now, step) = (tx.now(), window.bar_minutes * 60_000);
        let first = now.0 / step + 1 - window.bars;
        let edges = Vec::from_iter((0..=window.bars).map(|bar| Millis((first + bar) * step)));
        let series = STATES.map(|state| Ok((state, summary::counts(tx, state, &edges)?)));
        let series = series.into_iter().collect::<db::Result<_>>()?;

        let mut is_sampled = false;
        let mut setbacks = |outcome| -> db::Result<_> {
            let found = summary::setbacks(tx, outcome, edges[0])?;
            is_sampled |= found.iter().map(|it| it.count).sum::<i64>() == summary::SAMPLE;
            Ok(found)
        };
        let denied = setbacks("denied")?;
        let failures = [
            setbacks("rejected")?,
            setbacks("failed")?,
            setbacks("unknown")?,
        ];
        let refusals = denied.into_iter().chain(summary::refusals(tx, edges[0])?);
        let refusals = merge(refusals, |it| {
            (it.layer.clone(), it.reason.clone(), it.example.is_some())
        });
        let failures = merge(failures.into_iter().flatten(), |it| it.destination.clone());
        let failing = failures.into_iter().take(MOST_FAILING);
        let failing = failing.map(|setback| Failing::read(tx, setback));
        let failing = failing.collect::<db::Result<_>>()?;

        let (backlog, oldest) = ledger::backlog(tx)?;
        Ok(Self {
            has_records: search::matches_any(tx, &Filter::default())?,
            oldest: oldest.map(|since| now.since(since)),
            now,
            backlog,
            edges,
            series,
            refusals,
            failing,
            is_sampled,
        })
    }

    /// Each state that a delivery ends in, with its count and the link to those deliveries.
    fn totals(&self) -> Vec<(State, i64, String)> {
        let ended = self
            .series
            .iter()
            .filter(|(state, _)| *state != State::Pending);
        let since = Search::time(self.edges[0]);
        let link =
            |state: State| words::link("/deliveries", [("state", state.name()), ("since", &since)]);
        ended
            .map(|(state, counts)| (*state, counts.iter().sum(), link(*state)))
            .collect()
    }

    /// Five times, evenly spaced along the chart.
    fn ticks(&self) -> impl Iterator<Item = String> {
        let edges = self.edges.iter().step_by((self.edges.len() - 1) / 4);
        edges.map(|edge| edge.timestamp().strftime("%a %H:%M").to_string())
    }

    fn height(&self, bar: usize) -> i64 {
        self.series.iter().map(|(_, counts)| counts[bar]).sum()
    }

    fn peak(&self) -> i64 {
        (0..self.edges.len() - 1)
            .map(|bar| self.height(bar))
            .max()
            .unwrap_or(0)
    }

    /// Those that are not empty.
    fn bars(&self) -> Vec<Bar> {
        let peak = self.peak() as f64;
        let bars = (0..self.edges.len() - 1).filter(|bar| self.height(*bar) > 0);
        let bars = bars.map(|bar| {
            let [since, until] = [bar, bar + 1].map(|edge| Search::time(self.edges[edge]));
            let (mut label, mut blocks, mut top) = (format!("From {since} UTC"), Vec::new(), 100.0);
            for (state, counts) in self.series.iter().filter(|(_, counts)| counts[bar] > 0) {
                // One dead delivery among a million must still be seen.
                let height = (counts[bar] as f64 / peak * 92.0).max(2.0);
                top -= height;
                blocks.push((*state, top, height));
                label += &format!(", {} {}", words::number(counts[bar]), state.name());
            }
            let link = words::link("/deliveries", [("since", since), ("until", until)]);
            Bar {
                x: bar * 10,
                link,
                label,
                blocks,
            }
        });
        bars.collect()
    }
}

impl Failing {
    fn read(tx: &mut Tx<'_>, setback: Setback) -> db::Result<Self> {
        let filter = Filter {
            destination: Some(setback.destination.clone()),
            ..Filter::default()
        };
        let newest = ledger::list(tx, &filter, ledger::Page::Before(Serial::MAX), 1)?.pop();
        let newest = newest.map(|delivery| delivery.state);
        let receipt = summary::receipt(tx, setback.latest)?;
        let receipt = receipt.and_then(|json| serde_json::from_str::<Receipt>(&json).ok());
        let message = receipt.map_or_else(|| setback.reason.clone(), |it| it.message);
        Ok(Self {
            setback,
            message,
            newest,
        })
    }
}

/// The link to the latest of them.
fn example(setback: &Setback) -> String {
    match setback.example {
        Some(delivery) => format!("/deliveries/{delivery}"),
        None => words::link("/refusals", [("reason", &setback.reason)]),
    }
}

/// Adds up those with the same `key`, under the latest of them. The most frequent comes first.
fn merge<K: Eq + std::hash::Hash>(
    setbacks: impl IntoIterator<Item = Setback>,
    key: impl Fn(&Setback) -> K,
) -> Vec<Setback> {
    let mut setbacks = Vec::from_iter(setbacks);
    setbacks.sort_by_key(|it| Reverse(it.latest));
    let mut merged = HashMap::<K, Setback>::new();
    for setback in setbacks {
        let entry = merged.entry(key(&setback));
        entry
            .and_modify(|it| it.count += setback.count)
            .or_insert(setback);
    }
    let mut merged = Vec::from_iter(merged.into_values());
    merged.sort_by_key(|it| Reverse((it.count, it.latest)));
    merged
}

static WINDOWS: [Window; 3] = [
    Window {
        name: "hour",
        bars: 60,
        bar_minutes: 1,
    },
    Window {
        name: "day",
        bars: 48,
        bar_minutes: 30,
    },
    Window {
        name: "week",
        bars: 56,
        bar_minutes: 180,
    },
];
/// From the bottom of a bar upwards.
const STATES: [State; 5] = [
    State::Delivered,
    State::Pending,
    State::Dead,
    State::Denied,
    State::Canceled,
];
const MOST_FAILING: usize = 10;
