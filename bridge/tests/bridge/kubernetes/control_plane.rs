//! etcd, kube-apiserver and kube-scheduler on loopback. No kubelet runs, and as a rule no controller
//! but the one that fills in tokens, so objects stay as they are written.

use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, mpsc};
use std::{fs, thread};

use serde_json::{Value, json};

use super::{Kubernetes, write_kubeconfig};
use crate::harness::{Background, eventually, free_address, peer};

const PROGRAMS: [&str; 5] =
    ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"];

/// What runs, beside the API server and the scheduler.
struct Parts {
    controllers: &'static str,
    /// These would wait for controllers that do not run.
    admission_off: &'static str,
}

const STILL: Parts = Parts {
    controllers: "serviceaccount-token",
    admission_off: "ServiceAccount,TaintNodesByCondition",
};
const MAKING_PODS: Parts = Parts {
    controllers: "serviceaccount,root-ca-cert-publisher,resourcequota,persistentvolume-binder,\
                  daemonset,deployment,replicaset,statefulset,job,garbagecollector",
    admission_off: "TaintNodesByCondition",
};

/// The one that tests share, since starting takes seconds. It has the shipped RBAC. None if the test
/// must be skipped.
pub fn control_plane() -> Option<&'static Kubernetes> {
    static SHARED: LazyLock<Kubernetes> = LazyLock::new(|| {
        let (sender, started) = mpsc::channel();
        // The programs end with the thread that started them, so it lasts as long as the process.
        thread::spawn(move || {
            let (mut kubernetes, _programs) = start("shared", STILL);
            use_shipped_account(&mut kubernetes);
            sender.send(kubernetes).unwrap();
            loop {
                thread::park();
            }
        });
        started.recv().expect("the control plane starts")
    });
    is_installed().then(|| &*SHARED)
}

/// A new one, with nothing of Muster's in it. It lasts as long as its programs are kept.
pub fn empty_control_plane(name: &str) -> Option<(Kubernetes, [Background; 4])> {
    is_installed().then(|| start(name, STILL))
}

/// The same with the controllers that make pods, and give them their accounts and volumes.
pub fn control_plane_for_pods(name: &str) -> Option<(Kubernetes, [Background; 4])> {
    is_installed().then(|| start(name, MAKING_PODS))
}

pub fn is_installed() -> bool {
    PROGRAMS.iter().all(|name| peer(name).is_some())
}

fn start(name: &str, parts: Parts) -> (Kubernetes, [Background; 4]) {
    let Parts { controllers, admission_off } = parts;
    let (kubernetes, [api_server, etcd]) = start_api_server(name, admission_off, "");
    let scheduler = kubernetes.launch("kube-scheduler", "");
    let manager = kubernetes.launch(
        "kube-controller-manager",
        &format!("--controllers={controllers} --service-account-private-key-file=server.key --root-ca-file=server.crt"),
    );
    (kubernetes, [manager, scheduler, api_server, etcd])
}

impl Kubernetes {
    /// The directory of a control plane's files.
    pub fn home(&self) -> &Path {
        self.admin_kubeconfig.parent().unwrap()
    }

    /// Starts a scheduler or a controller manager, which logs to `PROGRAM.log` in `home`.
    pub fn launch(&self, program: &str, flags: &str) -> Background {
        let line = format!(
            "exec {program} --kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0 \
             {flags} 2>{program}.log"
        );
        Background::start(Command::new("sh").args(["-c", &line]).current_dir(self.home()))
    }
}

/// With no scheduler and no controller.
pub fn start_api_server(
    name: &str,
    admission_off: &str,
    flags: &str,
) -> (Kubernetes, [Background; 2]) {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(format!("control-plane-{}-{name}", env!("CARGO_CRATE_NAME")));
    let _ = fs::remove_dir_all(&home);
    fs::create_dir_all(&home).unwrap();
    let launch = |line: &str| {
        let mut words = line.split_whitespace();
        Background::start(Command::new(words.next().unwrap()).args(words).current_dir(&home))
    };

    let [store, store_peer] = [(); 2].map(|()| format!("http://{}", free_address()));
    let etcd = launch(&format!(
        "etcd --data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store} \
         --listen-peer-urls={store_peer} --initial-advertise-peer-urls={store_peer} \
         --initial-cluster=default={store_peer} --unsafe-no-fsync"
    ));

    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let certificate = pem::Pem::new("CERTIFICATE", identity.cert.der().to_vec());
    fs::write(home.join("server.crt"), pem::encode(&certificate)).unwrap();
    let key = pem::Pem::new("PRIVATE KEY", identity.signing_key.serialize_der());
    fs::write(home.join("server.key"), pem::encode(&key)).unwrap();
    let token = format!("{:032x}", fastrand::u128(..));
    fs::write(home.join("tokens.csv"), format!("{token},admin,admin,system:masters\n")).unwrap();
    let address = free_address();
    let port = address.rsplit(':').next().unwrap();
    let api_server = launch(&format!(
        "kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
         --secure-port={port} --tls-cert-file=server.crt --tls-private-key-file=server.key \
         --token-auth-file=tokens.csv --authorization-mode=RBAC --endpoint-reconciler-type=none \
         --service-account-key-file=server.crt --service-account-signing-key-file=server.key \
         --service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=10.96.0.0/24 \
         --allow-privileged --disable-admission-plugins={admission_off} {flags}"
    ));

    let cluster = json!({"server": format!("https://{address}"), "certificate-authority": home.join("server.crt")});
    write_kubeconfig(&home.join("admin.kubeconfig"), &cluster, &token);
    let kubernetes = Kubernetes::open(&home.join("admin.kubeconfig"));
    eventually("kube-apiserver is ready", || {
        // Its answer is not JSON.
        matches!(kubernetes.call("GET", "/readyz", &Value::Null), Err(kube::Error::SerdeError(_)))
    });
    (kubernetes, [api_server, etcd])
}

pub fn use_shipped_account(kubernetes: &mut Kubernetes) {
    kubernetes.kubectl("apply -f deploy/kubernetes/rbac.yaml", "").ok();
    let token = kubernetes.kubectl("create token muster-kube -n muster --duration 2h", "").ok();
    let admin = kubernetes.kubectl("config view --flatten -o json", "").json();
    kubernetes.kubeconfig.set_file_name("bridge.kubeconfig");
    write_kubeconfig(&kubernetes.kubeconfig, &admin["clusters"][0]["cluster"], token.trim());
}
