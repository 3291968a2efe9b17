//! What follows an attempt.

use std::time::Duration;

use crate::store::State;

/// How an attempt went, as far as the queue cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Delivered,
    /// Policy refused.
    Denied,
    /// The receiver refused, and asking again would not help.
    Rejected,
    /// The receiver answered 410.
    Gone,
    Retryable {
        retry_after: Option<Duration>,
    },
    /// This node could not make the attempt. It does not count.
    NotMade,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// The delivery is over, for this reason, and the next in its lane may go.
    End(State, Option<&'static str>),
    /// It failed, and is tried again after this long.
    Retry(Duration),
    /// It waits this long, and keeps the attempts it had left.
    Postpone(Duration),
}

#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    pub(crate) gaps: Vec<Duration>,
    pub(crate) max_retry_after: Duration,
}

impl Schedule {
    /// `failures` counts the attempts before this one; `jitter` is from 0 to 1.
    pub(crate) fn after(&self, verdict: Verdict, failures: usize, jitter: f64) -> Next {
        match (verdict, self.gaps.get(failures)) {
            (Verdict::Delivered, _) => Next::End(State::Delivered, None),
            (Verdict::Denied, _) => Next::End(State::Denied, Some("policy")),
            (Verdict::Rejected, _) => Next::End(State::Dead, Some("rejected")),
            (Verdict::Gone, _) => Next::End(State::Dead, Some("gone")),
            (Verdict::NotMade, _) => Next::Postpone(Duration::from_secs(5)),
            (Verdict::Retryable { .. }, None) => Next::End(State::Dead, Some("retries_exhausted")),
            (Verdict::Retryable { .. }, Some(gap)) => {
                let spread = gap.mul_f64(1.0 - SPREAD + 2.0 * SPREAD * jitter);
                Next::Retry(spread.max(self.hold(verdict).unwrap_or_default()))
            }
        }
    }

    /// How long the whole destination is left alone after this verdict.
    pub(crate) fn hold(&self, verdict: Verdict) -> Option<Duration> {
        match verdict {
            Verdict::Retryable { retry_after } => Some(retry_after?.min(self.max_retry_after)),
            _ => None,
        }
    }
}

/// Each gap moves by up to this share either way, so that one outage's retries drift apart.
const SPREAD: f64 = 0.2;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn schedule() -> Schedule {
        Schedule {
            gaps: vec![10 * SECOND, 100 * SECOND],
            max_retry_after: 600 * SECOND,
        }
    }

    fn retryable(seconds: Option<u64>) -> Verdict {
        let retry_after = seconds.map(Duration::from_secs);
        Verdict::Retryable { retry_after }
    }

    #[test]
    fn the_gaps_are_used_in_turn_and_then_the_delivery_is_dead() {
        let after = |failures| schedule().after(retryable(None), failures, 0.5);
        assert_eq!(after(0), Next::Retry(10 * SECOND));
        assert_eq!(after(1), Next::Retry(100 * SECOND));
        assert_eq!(after(2), Next::End(State::Dead, Some("retries_exhausted")));
    }

    #[test]
    fn only_a_retryable_outcome_is_retried() {
        for verdict in [Verdict::Denied, Verdict::Rejected, Verdict::Gone] {
            assert!(matches!(schedule().after(verdict, 0, 0.5), Next::End(..)));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn a_wait_honours_the_gap_and_a_capped_retry_after(
            asked in prop_oneof![0..700u64, Just(u64::MAX)],
            jitter in 0.0..1.0f64,
        ) {
            let Next::Retry(wait) = schedule().after(retryable(Some(asked)), 0, jitter) else {
                panic!("not retried");
            };
            let hold = Duration::from_secs(asked.min(600));
            prop_assert!(wait >= hold.max(8 * SECOND));
            prop_assert!(wait <= hold.max(12 * SECOND));
        }
    }
}
