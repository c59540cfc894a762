//! Keeps a rollout to one zone of a pool at a time.

mod survey;

use std::collections::BTreeMap;

use mortise_sdk::{Duration, Evaluation, Node, Policy, Reasons, Registration, Result, Ruling};
use schemars::JsonSchema;
use serde::Deserialize;
use survey::{ActiveZone, Survey};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// The label that tells zones apart. The default is topology.kubernetes.io/zone.
    topology_key: Option<String>,
    /// Moves on from a zone whose node has been leaving for this long. The default is to wait.
    skip_stuck_after: Option<Duration>,
    /// The reasons that make up a rollout. The default is Drifted, which covers plugin reasons.
    reasons: Option<Reasons>,
}

struct ZoneRollout {
    survey: Survey,
    /// For each pool that has been looked at, the zone that its rollout stays in.
    active_zones: BTreeMap<String, Option<ActiveZone>>,
    picks_seen: u32,
}

impl Policy for ZoneRollout {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        let survey = Survey {
            key: settings.topology_key.unwrap_or("topology.kubernetes.io/zone".into()),
            skip_stuck_after: settings.skip_stuck_after,
            reasons: settings.reasons.unwrap_or(Reasons::of(&["Drifted"])),
            leaving: Default::default(),
        };
        survey.reasons.register(registration);
        registration.keep_no_notes();
        Ok(Self { survey, active_zones: BTreeMap::new(), picks_seen: 0 })
    }

    fn veto(&mut self, evaluation: &Evaluation, node: &Node, _: &str, ruling: &Ruling) -> Result {
        for pick in evaluation.picks(self.picks_seen) {
            self.picks_seen += 1;
            if let Some(picked) = pick.node()
                && self.survey.covers(&pick)
            {
                let active = ActiveZone::new(
                    self.survey.zone_of(&picked),
                    &format!("{} is picked", picked.name()),
                    None,
                );
                self.active_zone_of(evaluation, &picked).get_or_insert(active);
            }
        }
        let zone = self.survey.zone_of(node);
        if let Some(active) =
            self.active_zone_of(evaluation, node).as_ref().filter(|active| active.zone != zone)
        {
            ruling.deny(&active.message, None);
            if let Some(time) = active.skipped_at {
                ruling.ask_again_at(time);
            }
        }
        Ok(())
    }
}

impl ZoneRollout {
    fn active_zone_of(&mut self, evaluation: &Evaluation, node: &Node) -> &mut Option<ActiveZone> {
        let active = self.active_zones.entry(node.pool_name().unwrap_or_default());
        active.or_insert_with(|| self.survey.zone_under_way(evaluation, &node.pool()?))
    }
}

mortise_sdk::export!(ZoneRollout);
