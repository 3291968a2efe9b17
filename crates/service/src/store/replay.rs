//! Trying deliveries again, under today's config.

use super::State;
use super::lanes::Lanes;
use crate::db::{Result, Tx, params};
use crate::ids::{Name, Serial, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replayed {
    /// It is pending: at the back of its lane, or where it already was.
    Queued,
    ConfigDeleted,
    ConfigStopped,
}

/// Replays in the order given. A key that is no longer there has no result.
pub(crate) fn replay(tx: &mut Tx<'_>, keys: &[Serial]) -> Result<Vec<Replayed>> {
    let runs = || keys.iter().map(|key| params![*key]);
    let tasks =
        tx.query_each::<Task>("SELECT agent, task FROM deliveries WHERE key = $1", runs())?;
    let mut lanes = Lanes::lock(tx, tasks.iter().flatten())?;
    let found = tx.query_each::<(Serial, State, Name, Name)>(
        "SELECT key, state, owner, config_id FROM deliveries WHERE key = $1 FOR UPDATE",
        runs(),
    )?;

    let now = tx.now();
    let (mut results, mut requeued) = (Vec::new(), Vec::new());
    for (task, mut found) in tasks.iter().zip(found) {
        let (Some(task), Some((key, state, owner, config_id))) = (task.first(), found.pop()) else {
            continue;
        };
        results.push(match lanes.find(task, &owner, &config_id) {
            None => Replayed::ConfigDeleted,
            Some(lane) if lane.progress.stopped => Replayed::ConfigStopped,
            Some(lane) if state == State::Pending => {
                // An attempt that was asked for must not use up the schedule.
                lane.progress.failures = 0;
                lane.hurry(now);
                Replayed::Queued
            }
            Some(lane) => {
                requeued.push((key, lane.key, lane.push(now)));
                Replayed::Queued
            }
        });
    }
    tx.execute_each(
        "UPDATE deliveries SET state = 'pending', reason = NULL, config = $2, position = $3, \
         destination = $4, registered_by = $5, updated_at = $6 WHERE key = $1",
        requeued.into_iter().filter_map(|(key, lane, position)| {
            let lane = lanes.peek(lane)?;
            Some(params![
                key,
                lane.key,
                position,
                &lane.destination,
                &lane.registered_by,
                now
            ])
        }),
    )?;
    lanes.save(tx)?;
    Ok(results)
}
