//! Versions sort in the order in which a team and its customers expect them, also in dpkg.

#![expect(clippy::disallowed_types, reason = "the test compares with the real dpkg")]

use std::process::Command;

use debwright_model::DistributionName;
use debwright_model::version::{Level, Number, NumberRequest, Stage, Version};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

/// Returns the versions of a random project, in the order in which each must replace the last.
///
/// Each base version gets prereleases, a final release, and ordinary releases after it. Any
/// release may be followed by hotfixes from a branch that was cut there.
fn history(random: &mut StdRng) -> Vec<Version> {
    let start = ["0.9.9+7", "6.3.0+95", "6.3.0+998.0", "9.10.0+3582"].choose(random).unwrap();
    let mut number = Number::parse(start).unwrap();
    let epoch = random.gen_bool(0.3).then_some(2);
    let mut versions = Vec::new();

    for _ in 0..3 {
        let mut bump = [Level::Major, Level::Minor, Level::Patch].choose(random).copied();
        let stages = [
            vec![Stage::Prerelease; random.gen_range(0..4)],
            vec![Stage::Final],
            vec![Stage::Ordinary; random.gen_range(0..3)],
        ];
        for stage in stages.concat() {
            let request = NumberRequest { bump: bump.take(), ..NumberRequest::default() };
            number = number.next((0, 0), random.gen_range(1..4), request).unwrap();
            versions.push(number.version_at(stage, epoch).unwrap());

            let hotfix_stage = if stage == Stage::Final { Stage::Ordinary } else { stage };
            for used in 0..*[0, 0, 1, 11].choose(random).unwrap() {
                let hotfix = number.next_revision(used, NumberRequest::default()).unwrap();
                versions.push(hotfix.version_at(hotfix_stage, epoch).unwrap());
            }
        }
    }
    versions
}

#[test]
fn every_release_is_an_upgrade_from_the_one_before_in_every_distribution() {
    let distributions: [DistributionName; 2] =
        ["debian12", "debian13"].map(|name| name.parse().unwrap());
    let mut pairs = Vec::new();
    for seed in 0..25 {
        let versions = history(&mut StdRng::seed_from_u64(seed));
        let per_distribution = versions
            .iter()
            .flat_map(|version| distributions.iter().map(|name| name.version(version)));
        pairs.extend(per_distribution.tuple_windows::<(_, _)>());
        pairs.extend(versions.into_iter().tuple_windows::<(_, _)>());
    }
    assert!(pairs.len() > 1000);

    for (older, newer) in pairs {
        assert!(older < newer, "{older} does not sort below {newer}");
        let mut dpkg = Command::new("dpkg");
        dpkg.args(["--compare-versions", &older.to_string(), "lt", &newer.to_string()]);
        assert!(dpkg.status().unwrap().success(), "dpkg does not sort {older} below {newer}");
    }
}
