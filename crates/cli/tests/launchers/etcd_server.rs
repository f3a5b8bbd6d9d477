//! A real etcd for one test, and a relay that counts the bytes to and from it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};
use std::thread;

use fixtures::command::run;
use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::{driver, wait_until};

const CERTIFICATES: &str = "
    new() { openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
        -keyout $name.key -out $name.pem -subj /O=$name \"$@\"; }
    for name in ca stranger; do new; done
    for name in server client; do new -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1; done";

pub struct Etcd {
    pub url: String,
    folder: TempDir,
    command: Command,
    process: Option<Child>,
}

impl Etcd {
    pub fn start() -> Self {
        let mut etcd = Self::new("http");
        etcd.boot();
        etcd
    }

    /// Starts a server that requires a client certificate. [`file`](Self::file) finds the PEM
    /// files.
    pub fn with_tls() -> Self {
        let mut etcd = Self::new("https");
        let ran = run(Command::new("sh").args(["-ec", CERTIFICATES]).current_dir(&etcd.folder));
        assert_eq!(ran.code, Some(0), "{ran:?}");
        etcd.command.args(["--cert-file=server.pem", "--key-file=server.key"]);
        etcd.command.args(["--trusted-ca-file=ca.pem", "--client-cert-auth", "--auth-token-ttl=2"]);
        etcd.boot();
        etcd
    }

    fn new(scheme: &str) -> Self {
        // The network namespace is private, and ephemeral ports are higher, so these ports are
        // free.
        static NEXT_PORT: AtomicU16 = AtomicU16::new(23_790);
        driver();
        let port = NEXT_PORT.fetch_add(2, Ordering::Relaxed);
        let (url, folder) = (format!("{scheme}://127.0.0.1:{port}"), tempfile::tempdir().unwrap());
        let mut command = Command::new("etcd");
        command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
        command.arg(format!("--listen-peer-urls=http://127.0.0.1:{}", port + 1));
        command.args(["--heartbeat-interval=20", "--election-timeout=200", "--bcrypt-cost=4"]);
        command.current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null());
        Self { url, folder, command, process: None }
    }

    pub fn boot(&mut self) {
        self.process = Some(self.command.spawn().unwrap());
        wait_until(|| self.control("endpoint health").is_some());
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }

    pub fn freeze(&self) {
        let stop = format!("kill -STOP {}", self.process.as_ref().unwrap().id());
        assert_eq!(run(Command::new("sh").args(["-c", &stop])).code, Some(0));
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The output of `etcdctl`, if it succeeds.
    pub fn control(&self, arguments: &str) -> Option<String> {
        self.etcdctl(arguments.split(' '))
    }

    /// Writes a key under `accel-device/`, as a rank would. Returns the revision.
    pub fn put(&self, key: &str, value: &str) -> u64 {
        let reply = self.etcdctl(["put", "-wjson", &format!("accel-device/{key}"), value]).unwrap();
        serde_json::from_str::<Value>(&reply).unwrap()["header"]["revision"].as_u64().unwrap()
    }

    fn etcdctl<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Option<String> {
        let mut etcdctl = Command::new("etcdctl");
        etcdctl.args(["--endpoints", &self.url, "--dial-timeout=300ms"]).args(arguments);
        if self.url.starts_with("https") {
            etcdctl.args(["--cacert=ca.pem", "--cert=client.pem", "--key=client.key"]);
        }
        let ran = run(etcdctl.current_dir(&self.folder));
        (ran.code == Some(0)).then_some(ran.stdout)
    }

    /// Waits until a rank of the job `name` has a record that contains `text`, or such a field.
    pub fn wait_for(&self, name: &str, rank: usize, text: &str) {
        let get = format!("get -wfields accel-device/{name}/rank/{rank:07}");
        wait_until(|| self.control(&get).is_some_and(|record| record.contains(text)));
    }

    /// Another address of the server, and the bytes that pass through it in both directions.
    pub fn metered(&self) -> (String, Arc<AtomicUsize>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let bytes = Arc::<AtomicUsize>::default();
        let (server, meter) = (self.url.replace("http://", ""), bytes.clone());
        thread::spawn(move || {
            for near in listener.incoming().map_while(Result::ok) {
                let far = TcpStream::connect(&server).unwrap();
                relay(near.try_clone().unwrap(), far.try_clone().unwrap(), meter.clone());
                relay(far, near, meter.clone());
            }
        });
        (url, bytes)
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.kill();
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, meter: Arc<AtomicUsize>) {
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            meter.fetch_add(count, Ordering::Relaxed);
            _ = to.write_all(&buffer[..count]);
        }
        _ = to.shutdown(Shutdown::Write);
    });
}
