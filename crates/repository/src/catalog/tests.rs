//! Unit tests of the catalog.

use super::*;

#[test]
fn records_of_old_files_are_bounded_and_outlast_the_grace_period() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let mut catalog = Catalog::default();
    for second in 0..3000 {
        let file = format!("pool/{second}.deb");
        catalog.dropped.push(Dropped { file, sha256: String::new(), at: at(second * 10) });
        catalog.superseded.push(Superseded { sha256: Vec::new(), at: at(second * 10) });
    }
    catalog.forget_old(Duration::from_secs(5000), at(29_995));
    assert_eq!(catalog.dropped.len(), 500 + MAX_DELETED_FILES);
    assert_eq!(catalog.superseded.len(), MAX_OLD_INDEXES);
    catalog.forget_old(Duration::from_secs(1), at(29_995));
    assert_eq!(catalog.superseded.len(), 6, "only the indexes of the last minute remain");
}

#[test]
fn a_package_is_outranked_only_by_a_package_that_apt_would_prefer() {
    let mut catalog = Catalog::default();
    let channel = Channel::default();
    let add = |catalog: &mut Catalog, project: &str, version: &str, architecture: &str| {
        let package = Package {
            name: "tool".into(),
            version: version.parse().unwrap(),
            architecture: architecture.into(),
            file: format!("pool/tool_{version}_{architecture}.deb"),
            sha256: String::new(),
            size: 0,
            is_series_alias: false,
        };
        catalog.add(&project.parse().unwrap(), &channel, &package.version, &package).is_ok()
    };
    assert!(add(&mut catalog, "one", "1", "amd64") && add(&mut catalog, "one", "5", "amd64"));
    assert!(!add(&mut catalog, "two", "3", "amd64") && !add(&mut catalog, "two", "3", "all"));
    assert!(add(&mut catalog, "two", "3", "arm64"));
    catalog.withdraw(&"one".parse().unwrap(), &"5".parse().unwrap(), Timestamp::now());
    assert!(add(&mut catalog, "two", "4", "amd64"));
}

#[test]
fn a_newer_format_and_a_path_outside_the_pool_are_refused() {
    let newer = Catalog::parse(br#"{"format": 2}"#).unwrap_err();
    assert!(newer.to_string().contains("a newer debwright"), "{newer}");
    let mut catalog = Catalog::default();
    let file = "pool/../../journal.deb".to_owned();
    catalog.dropped.push(Dropped { file, sha256: String::new(), at: Timestamp::now() });
    let outside = Catalog::parse(&serde_json::to_vec(&catalog).unwrap()).unwrap_err();
    assert!(outside.to_string().contains("outside the pool"), "{outside}");
}
