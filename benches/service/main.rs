//! `cargo bench --bench service [-- WORD]`: the product at its default settings beside the plain
//! server and the floor, over loopback, with every answer checked. WORD picks rows by name.
//!
//! If `OTHER_SERVER` names another build of the server, that one takes turns as well.

#[path = "../../tests/common/bare.rs"]
mod bare;
mod baselines;
#[path = "../../tests/common/mod.rs"]
mod common;
mod cpu;
mod traffic;
mod work;

use std::{
    env,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use crate::{
    baselines::Baseline,
    common::Server,
    cpu::Cores,
    traffic::Traffic,
    work::{Call, Work},
};

/// The baselines get the product's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Many short turns, so that rivals meet a shared machine in the same mood.
const ROUNDS: usize = 21;
const TURN: Duration = Duration::from_millis(150);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let word = env::args()
        .skip(1)
        .find(|word| !word.starts_with('-'))
        .unwrap_or_default();
    match word.as_str() {
        "serve-plain" => return Baseline::Plain.serve().await,
        "serve-floor" => return Baseline::Floor.serve().await,
        "serve-bare-h2" => return baselines::serve_bare_h2().await,
        _ => println!("kernel: {}", dungeon_solver::solver::kernel_name()),
    }
    let cores = Cores::find();
    let rivals = Rivals::start(&cores);
    small_solve(&rivals, &word).await;
    over_the_plain_server(&rivals, &word).await;
    over_the_floor(&rivals, &word).await;
    over_a_bare_batch(&rivals, &word).await;
    over_a_square(&rivals, &word).await;
    drop(rivals);
    if "growth".contains(&word) {
        growth(&cores).await;
    }
    if "cores".contains(&word) {
        one_stream_on_all_cores(&cores).await;
    }
    if "latency".contains(&word) {
        latency(&cores);
    }
}

/// A name, the work, and its target.
type Row = (&'static str, Work, f64);

/// The servers that take turns on one core.
struct Rivals {
    product: Server,
    plain: Server,
    floor: Server,
    bare_h2: Server,
    other_build: Option<Server>,
}

impl Rivals {
    fn start(cores: &Cores) -> Self {
        let spawn = |command: &mut Command| cores.spawn(&cores.server, command);
        let baseline = |name| spawn(Command::new(env::current_exe().unwrap()).arg(name));
        let other_build = env::var_os("OTHER_SERVER").map(|path| {
            let ours = Server::command();
            let settings = ours
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?)));
            spawn(Command::new(path).env_clear().envs(settings))
        });
        let [plain, floor, bare_h2] = ["serve-plain", "serve-floor", "serve-bare-h2"].map(baseline);
        Self {
            product: spawn(&mut Server::command()),
            plain,
            floor,
            bare_h2,
            other_build,
        }
    }

    /// Keeps the rows that `word` picks, and starts their table if there are any.
    fn table(&self, word: &str, columns: &str, mut rows: Vec<Row>) -> Vec<Row> {
        rows.retain(|(name, ..)| name.contains(word));
        if !rows.is_empty() {
            let other_build = if self.other_build.is_some() {
                " Cost over the other build |"
            } else {
                ""
            };
            let header = format!("| {columns} |{other_build}");
            println!("\n| Server CPU a grid {header}");
            println!("|---|{}", "--:|".repeat(header.matches('|').count() - 1));
        }
        rows
    }

    /// The product comes first in each round, and then the `others`. Also gives the end of a table's
    /// row, which is the cost over the other build if there is one.
    async fn race(&self, work: Work, others: Vec<(&Server, Traffic)>) -> (Vec<Vec<Cost>>, String) {
        let other_build = self.other_build.as_ref();
        let mut contestants = vec![(&self.product, Traffic::new(work))];
        contestants.extend(others);
        contestants.extend(other_build.map(|other_build| (other_build, Traffic::new(work))));
        let rounds = in_turns(&contestants).await;
        let end =
            other_build.map(|_| format!(" {:.2} x |", ratio(&rounds, 0, contestants.len() - 1)));
        (rounds, end.unwrap_or_default())
    }
}

async fn small_solve(rivals: &Rivals, word: &str) {
    let columns =
        "Product, µs | Plain, µs | Bare h2, µs | Gain over plain | At least | Cost over bare h2";
    let rows = vec![("Unary, 3 x 3, rows", Work::unary(3, 32), 1.05)];
    for (name, work, target) in rivals.table(word, columns, rows) {
        let plain = (&rivals.plain, Traffic::new(work));
        let floor = (&rivals.bare_h2, Traffic::new(work).unsolved());
        let (rounds, end) = rivals.race(work, vec![plain, floor]).await;
        let [ours, plain, floor] = [0, 1, 2].map(|nth| median(&rounds, |it| it[nth].cpu_micros));
        let gain = ratio(&rounds, 1, 0);
        println!(
            "| {name} | {ours:.2} | {plain:.2} | {floor:.2} | {gain:.2} x | {target} x {} | {:.2} x |{end}",
            if gain >= target { "met" } else { "MISSED" },
            ratio(&rounds, 0, 2),
        );
    }
}

async fn over_the_plain_server(rivals: &Rivals, word: &str) {
    let columns = "Product, µs | Plain, µs | Floor, µs | Gain over plain | At least | Cost over floor | Grids a second";
    let rows = vec![
        ("Batch, 200 x 200, packed", Work::batch(200, 200), 25.0),
        (
            "Batch, 200 x 200, rows",
            Work::batch(200, 200).in_rows(),
            6.0,
        ),
        ("Batch, 32 x 32, packed", Work::batch(32, 32), 12.0),
        ("Batch, 3 x 3, packed", Work::batch(3, 3), 1.5),
        ("Batch, 32 x 32, rows", Work::batch(32, 32).in_rows(), 6.0),
        ("Batch, 12 x 12, rows", Work::batch(12, 12).in_rows(), 3.5),
        ("Batch, 3 x 3, rows", Work::batch(3, 3).in_rows(), 1.5),
    ];
    for (name, work, target) in rivals.table(word, columns, rows) {
        let plain = (&rivals.plain, Traffic::new(work.in_rows()));
        let floor = (
            &rivals.floor,
            Traffic::new(Work {
                packed: true,
                ..work
            })
            .unsolved(),
        );
        let (rounds, end) = rivals.race(work, vec![plain, floor]).await;
        let [ours, plain, floor] = [0, 1, 2].map(|nth| median(&rounds, |it| it[nth].cpu_micros));
        let gain = ratio(&rounds, 1, 0);
        println!(
            "| {name} | {ours:.2} | {plain:.2} | {floor:.2} | {gain:.2} x | {target} x {} | {:.2} x | {:.0} |{end}",
            if gain >= target { "met" } else { "MISSED" },
            ratio(&rounds, 0, 2),
            median(&rounds, |it| it[0].rate),
        );
    }
}

async fn over_the_floor(rivals: &Rivals, word: &str) {
    let columns = "Product, µs | Floor, µs | Cost over floor | At most";
    let rows = vec![
        ("Packed batch, 10 x 10", Work::batch(10, 10), 1.4),
        ("Packed batch, 17 x 17", Work::batch(17, 17), 1.4),
        ("Packed batch, 33 x 33", Work::batch(33, 33), 1.4),
        ("Packed batch, 100 x 100", Work::batch(100, 100), 1.4),
        ("Packed batch, 200 x 200", Work::batch(200, 200), 1.4),
        ("Packed batch, sides of 5 to 40", Work::batch(5, 40), 1.4),
    ];
    for (name, work, target) in rivals.table(word, columns, rows) {
        let floor = (&rivals.floor, Traffic::new(work).unsolved());
        print_cost(name, rivals.race(work, vec![floor]).await, target);
    }
}

/// Against the same grids in a batch that asks for the least health alone.
async fn over_a_bare_batch(rivals: &Rivals, word: &str) {
    let columns = "Product, µs | Bare batch, µs | Cost over bare | At most";
    let mixed = Work::batch(5, 40);
    let large = Work::batch(200, 200);
    let stacks = Work {
        call: Call::Stack { callers: 4 },
        ..mixed
    };
    let rows = vec![
        (
            "With routes, sides of 5 to 40",
            Work {
                with_route: true,
                ..mixed
            },
            2.0,
        ),
        (
            "With tables, 200 x 200",
            Work {
                with_table: true,
                ..large
            },
            8.0,
        ),
        ("As stacks, sides of 5 to 40", stacks, 1.0),
    ];
    for (name, work, target) in rivals.table(word, columns, rows) {
        let bare = (
            &rivals.product,
            Traffic::new(Work {
                call: Call::Batch,
                with_route: false,
                with_table: false,
                ..work
            }),
        );
        print_cost(name, rivals.race(work, vec![bare]).await, target);
    }
}

/// Against 200 x 200, which has as many cells.
async fn over_a_square(rivals: &Rivals, word: &str) {
    let columns = "Product, µs | Square, µs | Cost over square | At most";
    let rows = vec![
        ("Thin, 2 x 20,000", Work::batch_of(2, 20_000), 1.5),
        ("Thin, 20,000 x 2", Work::batch_of(20_000, 2), 1.5),
    ];
    for (name, work, target) in rivals.table(word, columns, rows) {
        let square = (&rivals.product, Traffic::new(Work::batch(200, 200)));
        print_cost(name, rivals.race(work, vec![square]).await, target);
    }
}

fn print_cost(name: &str, (rounds, end): (Vec<Vec<Cost>>, String), target: f64) {
    let [ours, other] = [0, 1].map(|nth| median(&rounds, |it| it[nth].cpu_micros));
    let cost = ratio(&rounds, 0, 1);
    let verdict = if cost <= target { "met" } else { "MISSED" };
    println!("| {name} | {ours:.2} | {other:.2} | {cost:.2} x | {target} x {verdict} |{end}");
}

async fn growth(cores: &Cores) {
    let product = cores.spawn(&cores.server, &mut Server::command());
    let of_side = |side| (&product, Traffic::new(Work::batch(side, side)));
    let rounds = in_turns(&[of_side(632), of_side(2000)]).await;
    let growth = ratio(&rounds, 1, 0);
    println!("\nTen times the cells (632 x 632 to 2000 x 2000) take {growth:.1} times the CPU.");
}

async fn one_stream_on_all_cores(cores: &Cores) {
    let [one, all] =
        [&cores.server, &cores.all].map(|set| cores.spawn(set, &mut Server::command()));
    let count = cores.all.count();
    println!(
        "\n| One stream, {count} cores shared with the client | Cores busy | Rate over one core |"
    );
    println!("|---|--:|--:|");
    // The larger nearly fills a message.
    for side in [1000, 2800] {
        let heavy = || Traffic::new(Work::batch(side, side).in_rows());
        let rounds = in_turns(&[(&one, heavy()), (&all, heavy())]).await;
        println!(
            "| {side} x {side}, rows | {:.2} | {:.2} x |",
            median(&rounds, |it| it[1].cpu_micros * it[1].rate / 1e6),
            median(&rounds, |it| it[1].rate / it[0].rate),
        );
    }
}

fn latency(cores: &Cores) {
    let product = cores.spawn(&cores.server, &mut Server::command());
    let unary = Traffic::new(Work::unary(3, 1));
    let time = Duration::from_secs(3);
    println!("\n| Unary 3 x 3, one core | p50, µs | p99, µs |\n|---|--:|--:|");
    for (name, batch) in [
        ("Idle", None),
        ("Beside a batch of 3 x 3", Some(3)),
        ("Beside a batch of 200 x 200", Some(200)),
    ] {
        let batch = batch.map(|side| Traffic::new(Work::batch(side, side)));
        let mut times = thread::scope(|scope| {
            // A thread each, so that the calls do not wait for the batch's client.
            if let Some(batch) = &batch {
                scope.spawn(|| block_on(batch.drive(&product, time)));
            }
            let calls = async {
                let connection = bare::Connection::open(&product).await;
                unary
                    .call_in_turn(&connection, 0, Instant::now() + time)
                    .await
            };
            scope.spawn(|| block_on(calls)).join().unwrap()
        });
        times.sort();
        let [p50, p99] = [50, 99].map(|percent| times[times.len() * percent / 100].as_micros());
        println!("| {name} | {p50} | {p99} |");
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(future)
}

#[derive(Clone, Copy, Default)]
struct Cost {
    /// Server CPU a grid.
    cpu_micros: f64,
    /// Grids a second.
    rate: f64,
}

/// Gives each contestant a turn a round.
async fn in_turns(contestants: &[(&Server, Traffic)]) -> Vec<Vec<Cost>> {
    let mut rounds = vec![vec![Cost::default(); contestants.len()]; ROUNDS];
    for round in &mut rounds {
        for ((server, traffic), cost) in contestants.iter().zip(round) {
            let start = Instant::now();
            let cpu_before = cpu::seconds_used(server);
            let grids = traffic.drive(server, TURN).await as f64;
            cost.cpu_micros = (cpu::seconds_used(server) - cpu_before) * 1e6 / grids;
            cost.rate = grids / start.elapsed().as_secs_f64();
        }
    }
    rounds
}

/// One contestant's CPU time over another's in the same round.
fn ratio(rounds: &[Vec<Cost>], one: usize, other: usize) -> f64 {
    median(rounds, |round| {
        round[one].cpu_micros / round[other].cpu_micros
    })
}

fn median<R>(rounds: &[R], figure: impl Fn(&R) -> f64) -> f64 {
    let mut figures: Vec<_> = rounds.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
