//! Times come from the API server, whatever this machine's clock says.

use chrono::{TimeDelta, Utc};
use mortise::Time;

use super::*;

#[test]
#[ignore = "needs a test cluster and helm"]
fn commands_and_the_controller_go_by_the_api_servers_clock() {
    for offset in [TimeDelta::hours(1), TimeDelta::hours(-1)] {
        let stage = Stage::enforcing(1, PAUSED);
        let (site, proxy) = (&stage.site, stage.proxy());
        proxy.set_clock_ahead(offset);
        let is_ahead_by = |time: &Value, more: TimeDelta| {
            let time: Time = time.as_str().unwrap().parse().unwrap();
            (time - Utc::now() - offset - more).abs() < TimeDelta::minutes(1)
        };
        let run = |command: &str| {
            site.folder.run(&format!("{command} --kubeconfig proxy -o json")).json()
        };
        let controller = site.start(&["--kubeconfig=proxy"]);
        eventually("it leads", || controller.is_leader() && !site.gate().is_null());

        let status = run("status");
        assert_eq!(status["controller"]["state"], "enforcing");
        assert!(is_ahead_by(&status["controller"]["lastSeenAt"], TimeDelta::zero()), "{status}");
        assert!(is_ahead_by(&run("plan")["at"], TimeDelta::zero()));

        run("resume --pool general");
        assert!(is_ahead_by(&site.gate()["resumed"]["general"], TimeDelta::zero()));
        let rehearsed = run("pause --for 10m --why test --dry-run").to_string();
        let end = (Utc::now() + offset + TimeDelta::minutes(10)).timestamp();
        let is_end = |seconds| {
            rehearsed
                .contains(&Time::from_timestamp(seconds, 0).unwrap().format("%FT%TZ").to_string())
        };
        assert!((end - 30..end + 3).any(is_end), "{rehearsed}");
    }
}
