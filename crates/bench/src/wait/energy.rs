//! The processor packages' energy, where Linux's powercap files report it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Each package's folder, with its count of microjoules at the start.
pub struct Energy(Vec<(PathBuf, u64)>);

impl Energy {
    pub fn start() -> Self {
        Self::start_in(Path::new("/sys/class/powercap"))
    }

    fn start_in(folder: &Path) -> Self {
        // AMD's packages are `intel-rapl:N` too. Other zones are parts of these, or count them again.
        let zones = (0..)
            .map(|n| folder.join(format!("intel-rapl:{n}")))
            .take_while(|zone| zone.exists());
        let is_package = |zone: &PathBuf| {
            fs::read_to_string(zone.join("name")).is_ok_and(|name| name.starts_with("package"))
        };
        let started = |zone: PathBuf| read(&zone, "energy_uj").map(|energy| (zone, energy));
        Self(zones.filter(is_package).filter_map(started).collect())
    }

    /// The mean power since the start, `elapsed` ago.
    pub fn watts(&self, elapsed: Duration) -> Option<f64> {
        let used = |(zone, before): &(PathBuf, u64)| {
            let now = read(zone, "energy_uj")?;
            now.checked_sub(*before)
                .or_else(|| Some(now + read(zone, "max_energy_range_uj")? - before))
        };
        let microjoules: u64 = self.0.iter().map(used).sum::<Option<_>>()?;
        (!self.0.is_empty()).then(|| microjoules as f64 / 1e6 / elapsed.as_secs_f64())
    }
}

fn read(zone: &Path, file: &str) -> Option<u64> {
    fs::read_to_string(zone.join(file))
        .ok()?
        .trim()
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_are_summed_across_a_wrap_and_other_zones_are_not() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(
            Energy::start_in(folder.path()).watts(Duration::from_secs(1)),
            None
        );
        let write = |counts: [u64; 3]| {
            for (n, name) in ["package-0", "psys", "package-1"].into_iter().enumerate() {
                let zone = folder.path().join(format!("intel-rapl:{n}"));
                fs::create_dir_all(&zone).unwrap();
                fs::write(zone.join("name"), name).unwrap();
                fs::write(zone.join("max_energy_range_uj"), "100000000\n").unwrap();
                fs::write(zone.join("energy_uj"), format!("{}000000\n", counts[n])).unwrap();
            }
        };
        write([10, 0, 95]);
        let energy = Energy::start_in(folder.path());
        write([30, 70, 5]);
        assert_eq!(energy.watts(Duration::from_secs(2)), Some(15.0));
    }
}
