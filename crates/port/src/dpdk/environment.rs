//! Starting DPDK, which a process does once, with all of its devices.

use std::ffi::CString;
use std::sync::{Mutex, PoisonError};
use std::{fs, io, thread};

use fairwire_buffer::LOANS;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::DpdkOptions;
use super::shim::{Device, Eal, Mbufs};

/// The sizes of the rings for receiving and for sending, where the driver allows them.
pub(super) const SLOTS: [u16; 2] = [2048, 1024];
const MOST_QUEUES: u16 = 64;

/// A thread's cache of mbufs may grow to half as much again.
const CACHED: u32 = 512;
const THREADS: u32 = 24;

/// In megabytes. Only what the mbufs need is ever touched.
const MEMORY_WITHOUT_HUGE_PAGES: &str = "1024";

/// A device as the user wrote it.
pub(super) struct Request {
    name: String,
    /// The name and what DPDK's driver is told.
    arguments: String,
    queues: Option<u16>,
    pub mtu: u16,
}

impl Request {
    fn parse(text: &str) -> io::Result<Self> {
        let mut parts = text.split(',').map(str::trim);
        let name = parts.next().unwrap_or_default().to_owned();
        let mut request = Self {
            arguments: name.clone(),
            name,
            queues: None,
            mtu: 1500,
        };
        for part in parts {
            let number = |text: &str, most: u16| {
                (text.parse().ok().filter(|it| (1..=most).contains(it)))
                    .ok_or_else(|| io::Error::other(format!("`{part}` must be from 1 to {most}")))
            };
            match part.split_once('=') {
                Some(("rxq", text)) => request.queues = Some(number(text, MOST_QUEUES)?),
                Some(("mtu", text)) => request.mtu = number(text, 16_000)?,
                _ => request.arguments.extend([",", part]),
            }
        }
        Ok(request)
    }

    fn is_virtual(&self) -> bool {
        let prefixes = ["net_", "eth_", "virtio_user"];
        prefixes.iter().any(|prefix| self.name.starts_with(prefix))
    }

    /// Whether a card or another process reads its mbufs, which must then be in DPDK's own memory.
    fn shares_mbufs(&self) -> bool {
        !self.is_virtual()
            || ["virtio", "zero-copy"]
                .iter()
                .any(|it| self.arguments.contains(it))
    }

    /// How many queues to receive and to send on. A virtual device fills every queue that it was
    /// created with, and a card as many as it is told to spread flows over.
    pub fn queues(&self, device: Device, wanted: usize) -> [u16; 2] {
        let spread = match device.can_spread && !self.is_virtual() {
            true => wanted.clamp(1, MOST_QUEUES.into()) as u16,
            false => 1,
        };
        let usual = spread.max(device.created_queues).min(device.most_queues);
        let queues = self.queues.unwrap_or(usual).max(1);
        [queues, queues.min(device.most_send_queues).max(1)]
    }
}

pub(super) struct Environment {
    pub mbufs: Mbufs,
    devices: Vec<(String, Device)>,
}

/// Calls `open` on one of the devices, after starting DPDK if this is the first.
pub(super) fn with_device<T>(
    text: &str,
    options: &DpdkOptions,
    open: impl FnOnce(&mut Mbufs, &Request, Device) -> io::Result<T>,
) -> io::Result<T> {
    static STARTED: Mutex<Option<Environment>> = Mutex::new(None);
    let request = Request::parse(text)?;
    let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    let environment = match &mut *started {
        Some(environment) => environment,
        none => none.insert(start(options)?),
    };
    let mut devices = environment.devices.iter();
    let &(_, device) = (devices.find(|(name, _)| *name == request.name))
        .ok_or_else(|| io::Error::other("DPDK was started without it"))?;
    open(&mut environment.mbufs, &request, device)
}

fn start(options: &DpdkOptions) -> io::Result<Environment> {
    let explain = |what: String| move |cause| io::Error::other(format!("{what}: {cause}"));
    let requests = options.devices.iter().map(|text| Request::parse(text));
    let requests = requests.collect::<io::Result<Vec<_>>>()?;
    let arguments = arguments(&requests, &options.eal, has_huge_pages(), first_cpu()?);
    let line = arguments[1..].join(" ");
    let arguments = arguments.into_iter().map(CString::new);
    let arguments = arguments.collect::<Result<_, _>>()?;
    // DPDK pins the thread that starts it, and threads started from there would inherit that.
    let starter = thread::Builder::new().spawn(|| Eal::start(arguments))?;
    let mut eal = (starter.join().unwrap_or(Err(io::ErrorKind::Other.into())))
        .map_err(explain(format!("DPDK did not start with `{line}`")))?;

    let is_private = !requests.iter().any(Request::shares_mbufs);
    let (mut devices, mut count) = (Vec::new(), LOANS + THREADS * CACHED * 3 / 2);
    for request in requests {
        let name = &request.name;
        let device = eal.find(&CString::new(&name[..])?);
        let device = device.map_err(explain(format!("no driver of DPDK's has taken {name}")))?;
        let rings = request
            .queues(device, options.queues)
            .into_iter()
            .zip(SLOTS);
        count += (rings.map(|(queues, slots)| u32::from(queues) * u32::from(slots))).sum::<u32>();
        devices.push((request.name, device));
    }
    let near = devices.first().map(|&(_, it)| it).unwrap_or_default();
    let mbufs = eal.make_mbufs(count, CACHED, near, is_private);
    let mbufs = mbufs.map_err(explain(format!("no memory for {count} mbufs of 2.3 kB")))?;
    Ok(Environment { mbufs, devices })
}

/// DPDK's command line: only the named devices, no files, and one idle core, unless `own` differs.
fn arguments(requests: &[Request], own: &[String], huge_pages: bool, cpu: usize) -> Vec<String> {
    let says = |options: &[&str]| {
        let is_one = |word: &String| options.iter().any(|option| word.starts_with(option));
        own.iter().any(is_one)
    };
    let mut words = vec!["fairwire", "--log-level=*:error"];
    let core = format!("--lcores=0@{cpu}");
    if !says(&["-l", "-c", "--lcores"]) {
        words.push(&core);
    }
    if !says(&["--telemetry"]) {
        words.push("--no-telemetry");
    }
    let lacks_huge_pages = says(&["--no-huge"]) || !huge_pages;
    if lacks_huge_pages {
        words.push("--no-huge");
    }
    if lacks_huge_pages && !says(&["-m"]) {
        words.extend(["-m", MEMORY_WITHOUT_HUGE_PAGES]);
    }
    if !says(&["--file-prefix"]) {
        let is_legacy = lacks_huge_pages || says(&["--legacy-mem"]);
        words.push(if is_legacy {
            "--no-shconf"
        } else {
            "--in-memory"
        });
    }
    if requests.iter().all(Request::is_virtual) && !says(&["-a", "--allow"]) {
        words.push("--no-pci");
    }
    for request in requests {
        let option = if request.is_virtual() { "--vdev" } else { "-a" };
        words.extend([option, &request.arguments]);
    }
    let words = words.into_iter().map(str::to_owned);
    words.chain(own.iter().cloned()).collect()
}

fn has_huge_pages() -> bool {
    let sizes = fs::read_dir("/sys/kernel/mm/hugepages")
        .into_iter()
        .flatten();
    (sizes.flatten())
        .filter_map(|size| fs::read_to_string(size.path().join("free_hugepages")).ok())
        .any(|free| free.trim() != "0")
}

fn first_cpu() -> io::Result<usize> {
    let allowed = sched_getaffinity(None)?;
    Ok(((0..CpuSet::MAX_CPU).find(|&cpu| allowed.is_set(cpu))).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::{Request, arguments};

    fn line(devices: &[&str], own: &str, huge_pages: bool) -> String {
        let requests: Vec<_> = devices
            .iter()
            .map(|it| Request::parse(it).unwrap())
            .collect();
        let own: Vec<_> = own.split_whitespace().map(str::to_owned).collect();
        arguments(&requests, &own, huge_pages, 3)[2..].join(" ")
    }

    #[test]
    fn only_the_named_devices_are_taken() {
        assert_eq!(
            line(
                &["0000:03:00.0,rxq=4,mtu=9000", "net_tap0, iface=a"],
                "",
                true
            ),
            "--lcores=0@3 --no-telemetry --in-memory -a 0000:03:00.0 --vdev net_tap0,iface=a"
        );
        assert_eq!(
            line(&["net_null0"], "-l 5 -m 300", false),
            "--no-telemetry --no-huge --no-shconf --no-pci --vdev net_null0 -l 5 -m 300"
        );
        assert!(Request::parse("net_null0,rxq=0").is_err());
    }
}
