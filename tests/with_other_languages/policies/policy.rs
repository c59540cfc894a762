//! Logs what each function of the interface returns. The test writes `calls.rs` from `wit/`.

mod calls;

use mortise_sdk::{
    Checklist, Command, Condition, Disruption, Error, Evaluation, Fact, Launch, Node, Owner, Pod,
    PodQuery, Policy, Pool, Proposals, Rating, Registration, Result, Rollout, Ruling, Selector,
    Taint, Trouble, Value, Window,
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Conformance {
    node: String,
}

/// What the calls are made on and with.
struct Given<'a> {
    evaluation: &'a Evaluation,
    node: &'a Node,
    pool: Pool,
    rollout: Rollout,
    trouble: Trouble,
    command: Command,
    launch: Launch,
    pod: Pod,
    disruption: Disruption,
    fact: Fact,
    window: Window,
    selector: Selector,
    query: PodQuery,
    time: i64,
    horizon: i64,
    duration: i64,
}

impl Policy for Conformance {
    type Settings = Self;

    fn configure(settings: Self, registration: &Registration) -> Result<Self> {
        if settings.node.is_empty() {
            return Err(Error::setting("/node", "name a node"));
        }
        registration.propose("Conformed");
        registration.veto("Drifted");
        registration.score();
        registration.prepare("Drifted");
        registration.start_successors();
        registration.ask_owners();
        for field in ["pod:/spec/priority", "node:/spec/providerID", "nodepool:/metadata/name"] {
            registration.read_field(field);
        }
        say("read-fact", registration.read_fact("prices"));
        registration.read_fact("broken");
        registration.remember_troubles(300);
        Ok(settings)
    }

    fn reasons(&mut self, evaluation: &Evaluation, node: &Node, proposals: &Proposals) -> Result {
        match &*node.name() {
            "proposed" => proposals.propose("Conformed", "déjà vu"),
            "failing" => return Err("it fails here".into()),
            "crashing" => panic!("it crashes here"),
            "uninformed" => drop(evaluation.fact("broken")?),
            _ => proposals.ask_again_at(evaluation.now() + 600),
        }
        Ok(())
    }

    fn score(&mut self, evaluation: &Evaluation, node: &Node, _: &str, rating: &Rating) -> Result {
        rating.set(if node.name() == self.node { -7 } else { 0 });
        rating.ask_again_at(evaluation.now() + 600);
        Ok(())
    }

    fn prepare(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &str,
        checklist: &Checklist,
    ) -> Result {
        if node.name() == "prepared" {
            let pod = node.pods(&PodQuery::new()).remove(0);
            checklist.cordon();
            checklist.wait(&format!("it goes for {reason}"), 60);
            checklist.wait_for(&pod, 60);
            checklist.ask(&pod, 60);
            checklist.start_successor(&pod, 1, 60);
            checklist.ask_again_at(evaluation.now() + 600);
        }
        Ok(())
    }

    fn veto(&mut self, evaluation: &Evaluation, node: &Node, _: &str, ruling: &Ruling) -> Result {
        let time = evaluation.now();
        if node.name() == "stopped" {
            ruling.stop("it is stopped");
            ruling.ask_again_at(time + 600);
            mortise_sdk::warn("it warns");
        }
        if node.name() != self.node {
            return Ok(());
        }
        let (pool, query) = (node.pool().unwrap(), PodQuery::new());
        let rollout = pool.rollout().unwrap();
        let command = evaluation.command(node, "Drifted").unwrap();
        let given = Given {
            launch: command.launches().remove(0),
            command,
            evaluation,
            node,
            trouble: rollout.troubles().remove(0),
            pod: node.pods(&query).remove(0),
            disruption: evaluation.history().remove(0),
            fact: evaluation.fact("prices")?,
            window: Window::parse("0 1 * * *", 3600, "Europe/Berlin")?,
            selector: Selector::new(),
            horizon: time + 86400,
            duration: 5400,
            pool,
            rollout,
            query,
            time,
        };
        calls::all(&given);
        let price = given.fact.number("/price").unwrap();
        ruling.deny(&format!("it costs {price}"), Some(time + 60));
        Ok(())
    }
}

fn say(call: &str, result: impl Flat) {
    mortise_sdk::debug(&format!("{call} = {}", result.flat().join("|")));
}

/// The scalars in a value, which look alike in every language.
trait Flat {
    fn flat(self) -> Vec<String>;
}

macro_rules! flat {
    ($($($kind:ty),+ => |$value:pat_param| $flat:expr;)*) => {
        $($(impl Flat for $kind {
            fn flat(self) -> Vec<String> {
                let $value = self;
                $flat
            }
        })+)*
    };
}

flat! {
    String, &str, bool, u16, u32, u64, i32, i64, f64 => |value| vec![value.to_string()];
    Node, Pod, Pool => |named| named.name().flat();
    Rollout, Trouble, Command, Launch, Disruption, Fact, Window => |_| "handle".flat();
    Condition => |each| ((each.status, each.reason), each.since).flat();
    Owner => |each| ((each.api_version, each.kind), each.name).flat();
    Taint => |each| ((each.key, each.value), each.effect).flat();
    Value => |value| match value {
        Value::Nothing => Vec::new(),
        Value::Boolean(each) => each.flat(),
        Value::Integer(each) => each.flat(),
        Value::Number(each) => each.flat(),
        Value::Text(each) => each.flat(),
        Value::Items(each) => ("items", each).flat(),
        Value::Members(each) => ("members", each).flat(),
    };
}

impl<T: Flat> Flat for Vec<T> {
    fn flat(self) -> Vec<String> {
        self.into_iter().flat_map(T::flat).collect()
    }
}

impl<T: Flat> Flat for Option<T> {
    fn flat(self) -> Vec<String> {
        self.map_or(Vec::new(), T::flat)
    }
}

impl<A: Flat, B: Flat> Flat for (A, B) {
    fn flat(self) -> Vec<String> {
        [self.0.flat(), self.1.flat()].concat()
    }
}

impl<T: Flat> Flat for std::result::Result<T, String> {
    fn flat(self) -> Vec<String> {
        self.map_or_else(|error| ("error", error).flat(), T::flat)
    }
}

mortise_sdk::export!(Conformance);
