//! The simulation's page, in headless Chromium.

use std::process::Command;

use crate::support::*;

const DARK: &str = "--blink-settings=preferredColorScheme=0";
const WIDTH: usize = 1280;

fn chromium(folder: &Folder, options: &str) -> String {
    let mut command = Command::new("chromium");
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    command
        .args(quiet.split(' '))
        .args(options.split_whitespace())
        .current_dir(folder.path())
        .env("HOME", folder.path());
    // It has no sandbox for root. No name resolves, so the page has to work offline.
    command
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg("--host-resolver-rules=MAP * ~NOTFOUND");
    command.args([
        "--user-data-dir=profile",
        "--hide-scrollbars",
        &format!("--window-size={WIDTH},1000"),
    ]);
    Run::of(command.arg(format!("file://{}/page.html", folder.path().display()))).ok()
}

fn pixels(folder: &Folder, options: &str) -> Vec<[u8; 3]> {
    chromium(folder, &format!("--screenshot=page.png {options}"));
    let file = std::fs::File::open(folder.path().join("page.png")).unwrap();
    let mut reader = png::Decoder::new(std::io::BufReader::new(file)).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let samples = reader.next_frame(&mut bytes).unwrap().color_type.samples();
    bytes.chunks(samples).map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect()
}

#[test]
#[ignore = "needs chromium"]
fn each_disruption_is_drawn_at_its_time_in_its_colour_in_light_and_dark() {
    let expiring = node("old").with_claim(|claim| claim.set("spec.expireAfter", "57h"));
    let folder = cluster![pool("general"), node("a").drifted(), expiring].folder();
    folder
        .run(&format!(
            "simulate -f cluster.json --at {NOW} --for 12h --disruption-time 1h --html page.html"
        ))
        .ok();
    for (options, page, drifted, expired) in [
        ("", [255; 3], [0x1f, 0x6f, 0xeb], [0xd1, 0x24, 0x2f]),
        (DARK, [0x0f, 0x13, 0x19], [0x58, 0xa6, 0xff], [0xff, 0x6b, 0x6b]),
    ] {
        let pixels = pixels(&folder, options);
        assert_eq!(pixels[0], page);
        // The legend's samples are narrower than a bar.
        let bar = |colour| {
            let left = pixels
                .windows(40)
                .position(|run| run.iter().all(|pixel| *pixel == colour))
                .unwrap();
            (
                (left % WIDTH) as f64,
                pixels[left..].iter().take_while(|pixel| **pixel == colour).count() as f64,
            )
        };
        let ((first, hour), (second, _)) = (bar(drifted), bar(expired));
        assert!(((second - first) / hour - 9.0).abs() < 0.5, "{first} {second} {hour}");
    }
}

#[test]
#[ignore = "needs chromium"]
fn names_and_messages_stay_text_and_many_nodes_are_grouped() {
    let hostile = "\"'><img src=x onerror=alert(1)></style><script>";
    let guest = Guest::vetoing("(call $deny (local.get $answer) «<b id=said>no</b>»)");
    let nodes =
        (0..200)
            .map(|index| node(&format!("n{index}")).in_pool(hostile))
            .chain([node(hostile).in_pool(hostile).drifted()]);
    let folder = cluster![pool(hostile)]
        .with_all(nodes)
        .guest(&guest)
        .config("plugins: [{name: g, use: ./guest.wasm}]")
        .folder();
    folder.run(&format!("simulate -f cluster.json --config mortise.yaml --at {NOW} --for 1h --against none --html page.html")).ok();

    let page = chromium(&folder, "--dump-dom");
    let tags: std::collections::BTreeSet<_> = regex::Regex::new(r#"<(\w+)(?:[^>"]|"[^"]*")*>"#)
        .unwrap()
        .captures_iter(&page)
        .map(|tag| tag[1].to_owned())
        .collect();
    let ours = "body details div h1 h2 h3 head header html i li meta p section span style summary table tbody td th title tr ul";
    assert_eq!(Vec::from_iter(tags).join(" "), ours);
    assert_has(
        &page,
        &["&lt;b id=said&gt;no&lt;/b&gt;", "&lt;img src=x onerror=alert(1)&gt;", "Karpenter alone"],
    );
    assert_eq!(
        (
            page.matches("<details class=\"line\">").count(),
            page.matches("<details class=\"group\">").count()
        ),
        (402, 100)
    );
}
