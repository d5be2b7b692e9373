//! What code scanning needs of a SARIF log, beyond its schema.

use crate::support::*;

#[test]
fn a_result_about_no_file_has_a_location_too() {
    let world = World::new();
    world.config(
        "[commands]\ntest = 'false'\n[stages.vague]\nsource = PROBE\nargs = ['warning|Hm']\n[routes.check]\nextend = ['vague']",
    );
    let sarif = world.sk("check --format sarif").exits(1).json();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    assert!(results.len() >= 2, "{sarif}");
    for result in results {
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(place["artifactLocation"]["uri"], ".flow/stagekeep.toml", "{result}");
        assert_eq!(place["region"]["startLine"], 1);
    }
}
