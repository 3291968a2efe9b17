//! Finding the deliveries that a [`Filter`] matches, along one index.
//!
//! Neither planner knows which column is the selective one. So that is measured here, and the
//! query hides the other columns from their indexes behind `|| ''`.

use super::{Filter, Page};
use crate::db::{Engine, Param, Result, Tx, params};
use crate::ids::Serial;

/// The keys of up to `most` deliveries, in the page's order.
pub(crate) fn keys(
    tx: &mut Tx<'_>,
    filter: &Filter,
    page: Page,
    most: usize,
) -> Result<Vec<Serial>> {
    let walk = Walk::new(filter, page);
    let mut conditions = Condition::all(filter);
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
    fn all(filter: &'a Filter) -> Vec<Self> {
        let one = |value: Option<Param<'a>>| Vec::from_iter(value);
        let all = [
            ("task", one(filter.task.as_ref().map(Param::from))),
            (
                "state",
                filter.states.iter().map(|it| (*it).into()).collect(),
            ),
            ("owner", one(filter.owner.as_ref().map(Param::from))),
            (
                "destination",
                one(filter.destination.as_ref().map(Param::from)),
            ),
            ("agent", one(filter.agent.as_ref().map(Param::from))),
            ("config_id", one(filter.config_id.as_ref().map(Param::from))),
        ];
        let given = all.into_iter().filter(|(_, values)| !values.is_empty());
        given
            .map(|(column, values)| Self { column, values })
            .collect()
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
    fn keys(
        &self,
        tx: &mut Tx<'_>,
        lead: Option<&Condition<'_>>,
        others: &[Condition<'_>],
        skip: usize,
        most: usize,
    ) -> Result<Vec<Serial>> {
        let mut sql = String::from("SELECT key FROM deliveries WHERE key >= $1 AND key < $2");
        let mut with = params![self.first, self.end, most, skip];
        for Condition { column, values } in others {
            let places = (1..=values.len()).map(|n| format!("${}", with.len() + n));
            sql += &format!(
                " AND {column} || '' IN ({})",
                Vec::from_iter(places).join(", ")
            );
            with.extend(values);
        }
        let order = if self.is_backwards { "DESC" } else { "ASC" };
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
        let mut keys: Vec<Serial> = tx.query_each(&sql, runs)?.concat();
        keys.sort();
        keys.dedup();
        if self.is_backwards {
            keys.reverse();
        }
        keys.truncate(most);
        Ok(keys)
    }
}

const PROBE: usize = 1000;
