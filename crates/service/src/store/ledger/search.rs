//! Finding the deliveries that a [`Filter`] matches, along one index.
//!
//! Neither planner knows which column is the selective one. So that is measured here, and the
//! query hides the other columns from their indexes behind `|| ''`.

use super::{Filter, Page};
use crate::db::{Batch, Engine, Param, Result, Tx, params};
use crate::ids::Serial;

/// The keys of up to `most` deliveries, in the page's order.
pub(crate) fn keys(
    tx: &mut Tx<'_>,
    filter: &Filter,
    page: Page,
    most: usize,
) -> Result<Vec<Serial>> {
    let walk = Walk::new(filter, page);
    let mut conditions = Condition::on_deliveries(filter);
    if let [lead, on_events @ ..] = &Condition::on_events(filter)[..] {
        return walk.through_events(tx, lead, on_events, &conditions, most);
    }
    let lead = walk.lead(tx, &conditions)?.map(|at| conditions.remove(at));
    walk.keys(tx, lead.as_ref(), &conditions, 0, most)
}

/// Makes `WHERE column IN ($1, $1) … ORDER BY column, key` read that column's index, for the rest
/// of the transaction.
///
/// PostgreSQL may otherwise cache a plan that reads the whole table by key: with `=` because the
/// primary key then has the order, and with `IN` because it expects few rows to sort.
pub(in crate::store) fn hold_to_index(tx: &mut Tx<'_>) -> Result<()> {
    match tx.engine() {
        Engine::Postgres => tx.script("SET LOCAL enable_sort = off"),
        Engine::Sqlite => Ok(()),
    }
}

/// The column has one of the values.
struct Condition<'a> {
    column: &'static str,
    values: Vec<Param<'a>>,
}

impl<'a> Condition<'a> {
    /// The likeliest to be rare comes first, and the one without an index is last.
    fn on_deliveries(filter: &'a Filter) -> Vec<Self> {
        let all = [
            Self::given("task", &filter.task),
            Self::given("state", filter.states.iter().copied()),
            Self::given("owner", &filter.owner),
            Self::given("destination", &filter.destination),
            Self::given("agent", &filter.agent),
            Self::given("config_id", &filter.config_id),
        ];
        all.into_iter().flatten().collect()
    }

    /// The rarer comes first. Each has one value.
    fn on_events(filter: &'a Filter) -> Vec<Self> {
        let all = [
            Self::given("id", &filter.event_id),
            Self::given("trace_id", &filter.trace_id),
        ];
        all.into_iter().flatten().collect()
    }

    fn given(
        column: &'static str,
        values: impl IntoIterator<Item: Into<Param<'a>>>,
    ) -> Option<Self> {
        let values = Vec::from_iter(values.into_iter().map(Into::into));
        (!values.is_empty()).then_some(Self { column, values })
    }

    /// An `AND` for each of `conditions`, hidden from its index. Its values are added to `with`.
    fn unindexed(conditions: &[Self], with: &mut Vec<Param<'a>>) -> String {
        let mut sql = String::new();
        for Self { column, values } in conditions {
            let places = (1..=values.len()).map(|n| format!("${}", with.len() + n));
            let places = Vec::from_iter(places).join(", ");
            sql += &format!(" AND {column} || '' IN ({places})");
            with.extend(values);
        }
        sql
    }
}

/// The keys from `first` until `end`, and the direction to read them in.
struct Walk {
    first: Serial,
    end: Serial,
    is_backwards: bool,
}

impl Walk {
    fn new(filter: &Filter, page: Page) -> Self {
        let (mut first, mut end) = filter.span();
        if let Some(id) = filter.id {
            (first, end) = (first.max(id.0), end.min(id.0.successor()));
        }
        match page {
            Page::Before(key) => end = end.min(key),
            Page::After(key) => first = first.max(key.successor()),
        }
        let is_backwards = matches!(page, Page::Before(_));
        Self {
            first,
            end,
            is_backwards,
        }
    }

    /// Which condition's index to read: the one that gets furthest in [`PROBE`] entries.
    fn lead(&self, tx: &mut Tx<'_>, conditions: &[Condition<'_>]) -> Result<Option<usize>> {
        let indexed = conditions
            .iter()
            .filter(|it| it.column != "config_id")
            .count();
        if indexed == 0 || self.end <= self.first.successor() {
            return Ok(None);
        }
        hold_to_index(tx)?;
        if indexed == 1 {
            return Ok(Some(0));
        }
        let mut reaches = Vec::new();
        for (at, condition) in conditions[..indexed].iter().enumerate() {
            match self.keys(tx, Some(condition), &[], PROBE, 1)?.pop() {
                Some(reach) => reaches.push((reach, at)),
                None => return Ok(Some(at)),
            }
        }
        let furthest = match self.is_backwards {
            true => reaches.into_iter().min(),
            false => reaches.into_iter().max(),
        };
        Ok(furthest.map(|(_, at)| at))
    }

    /// One ordered read of the index for each of `lead`'s values, merged.
    fn keys<'a>(
        &self,
        tx: &mut Tx<'_>,
        lead: Option<&Condition<'a>>,
        others: &[Condition<'a>],
        skip: usize,
        most: usize,
    ) -> Result<Vec<Serial>> {
        let mut sql = String::from("SELECT key FROM deliveries WHERE key >= $1 AND key < $2");
        let mut with = params![self.first, self.end, most, skip];
        sql += &Condition::unindexed(others, &mut with);
        let order = self.order();
        let Some(Condition { column, values }) = lead else {
            return tx.query(
                &format!("{sql} ORDER BY key {order} LIMIT $3 OFFSET $4"),
                with,
            );
        };
        let place = with.len() + 1;
        sql += &format!(
            " AND {column} IN (${place}, ${place}) \
             ORDER BY {column} {order}, key {order} LIMIT $3 OFFSET $4"
        );
        let runs = values.iter().map(|value| [&with[..], &[*value]].concat());
        Ok(self.first_of(tx.query_each(&sql, runs)?.concat(), most))
    }

    /// Reads `lead`'s events a batch at a time. The deliveries of two nodes' events may alternate,
    /// so a full page does not end the walk: it narrows it to the keys that could still get in.
    fn through_events<'a>(
        mut self,
        tx: &mut Tx<'_>,
        lead: &Condition<'a>,
        on_events: &[Condition<'a>],
        on_deliveries: &[Condition<'a>],
        most: usize,
    ) -> Result<Vec<Serial>> {
        hold_to_index(tx)?;
        let (column, order) = (lead.column, self.order());
        let (mut after, mut before, mut found) = (Serial::MIN, Serial::MAX, Vec::new());
        loop {
            let end = before.min(self.end);
            let mut with = params![lead.values[0], after, end, self.first, EVENTS_AT_ONCE];
            let sql = format!(
                "SELECT key, last_delivery FROM events \
                 WHERE {column} IN ($1, $1) AND key > $2 AND key < $3 AND last_delivery >= $4{} \
                 ORDER BY {column} {order}, key {order} LIMIT $5",
                Condition::unindexed(on_events, &mut with)
            );
            let events: Vec<(Serial, Serial)> = tx.query(&sql, with)?;
            found.extend(self.keys_of(tx, &events, on_deliveries)?);
            found = self.first_of(found, most);
            // Only a full batch can have more behind it.
            let Some(&(reached, _)) = events.get(EVENTS_AT_ONCE - 1) else {
                return Ok(found);
            };
            let last_in = found.last().copied().filter(|_| found.len() == most);
            match self.is_backwards {
                true => (before, self.first) = (reached, last_in.unwrap_or(self.first)),
                false => (after, self.end) = (reached, last_in.unwrap_or(self.end)),
            }
        }
    }

    /// The deliveries of `events`, each given as its key and that of its last delivery.
    fn keys_of(
        &self,
        tx: &mut Tx<'_>,
        events: &[(Serial, Serial)],
        conditions: &[Condition<'_>],
    ) -> Result<Vec<Serial>> {
        // The first three places are filled for each event.
        let mut with = vec![Param::Null; 3];
        let sql = format!(
            "SELECT key FROM deliveries WHERE event = $1 AND key >= $2 AND key < $3{}",
            Condition::unindexed(conditions, &mut with)
        );
        let runs = events.iter().map(|&(event, last)| {
            let span = params![event, self.first.max(event), self.end.min(last.successor())];
            [&span, &with[3..]].concat()
        });
        Ok(tx.query_batch(Batch::Select(&sql), runs)?.concat())
    }

    fn order(&self) -> &'static str {
        if self.is_backwards { "DESC" } else { "ASC" }
    }

    /// The first `most` of `keys`, in this walk's direction.
    fn first_of(&self, mut keys: Vec<Serial>, most: usize) -> Vec<Serial> {
        keys.sort();
        keys.dedup();
        if self.is_backwards {
            keys.reverse();
        }
        keys.truncate(most);
        keys
    }
}

const PROBE: usize = 1000;
const EVENTS_AT_ONCE: usize = 1000;
