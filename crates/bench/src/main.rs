//! Measures lasthop beside its peers, and prints a table of ratios.
//!
//! scripts/bench installs the peers and runs this in a network of its own. The load and the
//! receivers share this process's one thread; whatever is measured has a process to itself.

mod api;
mod process;
mod proxies;
mod receiver;
mod report;
mod rows;
mod senders;
mod services;
mod soak;
#[cfg(test)]
mod tests;
mod wire;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::report::Row;

#[derive(Parser)]
enum Command {
    /// Measure, and print a Markdown table
    #[command(bin_name = "scripts/bench")]
    Run(Bench),
    #[command(subcommand, hide = true)]
    Child(Child),
}

#[derive(Subcommand)]
enum Child {
    Sender(senders::Job),
}

#[derive(Args)]
struct Bench {
    /// What to measure [default: all but the soak]
    work: Vec<Work>,

    /// How many turns each side gets
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,

    /// How long the soak lasts
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..))]
    minutes: u8,

    /// The binary to measure
    #[arg(long, env = "BENCH_LASTHOP", value_name = "FILE")]
    lasthop: PathBuf,

    /// Where the peers are installed. Data and logs go here too, so it must be a real disk
    #[arg(long, env = "BENCH_HOME", value_name = "DIR")]
    home: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Work {
    Forward,
    Tunnel,
    Bulk,
    Idle,
    Library,
    Sqlite,
    Postgres,
    Latency,
    Backlog,
    Policy,
    Soak,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Run(bench) => bench.run().await,
        Command::Child(Child::Sender(job)) => senders::serve(&job).await,
    }
}

impl Bench {
    async fn run(&self) -> Result<()> {
        let mut works = self.work.clone();
        if works.is_empty() {
            works.extend(Work::value_variants());
            works.retain(|work| *work != Work::Soak);
        }
        println!("{}", Row::HEADING);
        for work in works {
            for row in self.measure(work).await? {
                println!("{row}");
            }
        }
        Ok(())
    }

    async fn measure(&self, work: Work) -> Result<Vec<Row>> {
        use services::Store::{Postgres, Sqlite};
        match work {
            Work::Forward => rows::proxy::forward(self).await,
            Work::Tunnel => rows::proxy::tunnel(self).await,
            Work::Bulk => rows::proxy::bulk(self).await,
            Work::Idle => rows::proxy::idle(self).await,
            Work::Library => rows::library::push(self).await,
            Work::Sqlite => rows::service::rate(self, Sqlite).await,
            Work::Postgres => rows::service::rate(self, Postgres).await,
            Work::Latency => rows::latency::beside_the_dead(self).await,
            Work::Backlog => rows::backlog::a_million(self).await,
            Work::Policy => rows::policy::decide(self.rounds),
            Work::Soak => soak::run(self, Duration::from_secs(60) * self.minutes.into()).await,
        }
    }

    /// Measures each side once to warm it, and then in turns. Each round has another side first.
    async fn interleave<S, T>(
        &self,
        sides: &mut [S],
        mut measure: impl AsyncFnMut(&mut S) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut results: Vec<_> = sides.iter().map(|_| Vec::new()).collect();
        for round in 0..=usize::from(self.rounds) {
            for turn in 0..sides.len() {
                let side = (round + turn) % sides.len();
                let result = measure(&mut sides[side]).await?;
                results[side].extend((round > 0).then_some(result));
            }
        }
        Ok(results)
    }
}
