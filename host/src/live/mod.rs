//! Reads a live cluster into an [`Input`]. It never writes to the cluster.
//!
//! `read_cluster` has the steps in their order, and each step has a module of its own. Every client
//! of the API server is made by `server`, and every list that is not watched goes through `pager`.

mod clock;
mod connection;
mod error;
mod facts;
mod fetch;
mod history;
mod installation;
mod listing;
mod pager;
mod prices;
mod prometheus;
mod scrape;
mod server;

pub(crate) use clock::ServerClock;
pub use connection::Connection;
use error::{ListError, LiveError, Step};
pub(crate) use facts::discover;
pub(crate) use fetch::{FetchError, Fetcher};
pub(crate) use installation::{find_installation, is_gate_served, is_served};
pub(crate) use pager::{PAGE_SIZE, Pager};
pub(crate) use scrape::scrape_leader;
pub(crate) use server::Server;

use mortise_engine::input::{Input, InputError, LiveCluster};

impl LiveCluster for Connection {
    fn read_into(
        &self,
        input: &mut Input,
        progress: impl FnMut(&str, usize) + Send,
    ) -> Result<(), InputError> {
        let read = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.map_err(LiveError::Runtime)?.block_on(read_cluster(input, self, progress))
        };
        // The caller may be inside a runtime of its own, where `block_on` would panic.
        let result = std::thread::scope(|scope| {
            scope.spawn(read).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        result.map_err(InputError::from)
    }
}

async fn read_cluster(
    input: &mut Input,
    connection: &Connection,
    progress: impl FnMut(&str, usize),
) -> Result<(), LiveError> {
    let server = Server::connect(connection.config().await?)?;
    input.add_server(&server.url);
    let forbidden = listing::read_objects(input, &server, connection, progress).await?;
    if connection.wants_prices() {
        prices::read_prices(input, &server).await;
        prices::warn_of_forbidden(input, &forbidden);
    }
    if !connection.without_history {
        history::read_controller(input, &server, connection.namespace.as_deref()).await?;
    }
    if !connection.without_facts {
        facts::read_facts(input, &server).await;
    }
    input.set_read_at(server.clock.now());
    Ok(())
}
