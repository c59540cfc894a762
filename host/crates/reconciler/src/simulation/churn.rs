//! A cluster so large that a plan takes a tenth of a second, and whose pods never rest.

use mortise_engine::cluster::Kind;
use mortise_engine::cluster::annotations::{DO_NOT_DISRUPT, TURN};
use serde_json::{Value, json};

use super::gate::permitted;
use super::objects::Object;
use super::policy::{OLD, Policies, VETO};
use super::{SECOND, World};

impl World {
    /// Returns such a world, and a node that the churn leaves alone.
    fn churning() -> (Self, String) {
        let mut world = Self { is_gated: true, plan_time: 100..101, ..Self::new(1, false) };
        world.policies = Policies {
            nodes: 1,
            is_shared: false,
            has_freezes: false,
            has_rate: false,
            prepares: false,
        };
        // The third pool consolidates, which would be news.
        world.pools.truncate(2);
        world.populate();
        let nodes = world.names(Kind::Node, Some("a"));
        for node in world.names(Kind::Node, None) {
            for label in [OLD, VETO] {
                world.label(&node, label, false);
            }
            world.add_pod(&node, json!({"name": node}));
        }
        world.start_replica(0);
        world.churn(nodes[0].clone());
        world.pass(60 * SECOND);
        (world, nodes[1].clone())
    }

    fn add_pod(&mut self, node: &str, metadata: Value) {
        let pod = json!({"metadata": metadata, "spec": {"nodeName": node}, "status": {"phase": "Running"}});
        self.store(Kind::Pod, pod);
    }

    fn churn(&mut self, node: String) {
        self.add_pod(&node, json!({"name": "busy", "labels": {"at": self.clock.to_string()}}));
        self.merge(Kind::NodeClaim, &node, json!({"status": {"lastPodEventTime": self.time()}}));
        self.after(20..21, move |world| world.churn(node));
    }
}

#[test]
fn pods_that_change_nothing_get_a_plan_for_an_eighth_of_the_time() {
    let (mut world, _) = World::churning();
    let before = world.replicas[0].plans;
    world.pass(160 * SECOND);
    assert_eq!(world.replicas[0].plans - before, 200);
}

#[test]
fn a_pod_that_calls_for_the_end_of_a_permit_is_answered_within_a_second() {
    for delay in (0..8).map(|step| step * 110) {
        let (mut world, node) = World::churning();
        world.label(&node, OLD, true);
        let has_permit = |world: &World| {
            let claim = world.server.get(Kind::NodeClaim, &node).unwrap();
            permitted(world.gate(), claim, world.time()).is_some()
        };
        while !has_permit(&world) {
            world.step();
        }
        world.pass(delay);
        world.add_pod(&node, json!({"name": "job", "labels": {VETO: "true"}}));
        world.pass(SECOND);
        assert!(!has_permit(&world), "after {delay} ms");
    }
}

#[test]
fn a_pod_that_calls_for_a_mark_to_be_undone_is_answered_within_two_seconds() {
    for delay in (0..8).map(|step| step * 110) {
        let (mut world, node) = World::churning();
        world.label(&node, OLD, true);
        world.pass(20 * SECOND + delay);
        let is_marked = |world: &World| {
            world.server.get(Kind::NodeClaim, &node).unwrap().annotation(TURN).is_some()
        };
        assert!(is_marked(&world));
        world.add_pod(&node, json!({"name": "job", "annotations": {DO_NOT_DISRUPT: "true"}}));
        world.pass(2 * SECOND);
        assert!(!is_marked(&world), "after {delay} ms");
    }
}
