//! A pod's volumes, filled in as a kubelet fills them.

use std::fs;
use std::path::{Path, PathBuf};

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::kubernetes::Kubernetes;

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

pub struct Volumes<'a> {
    pub kubernetes: &'a Kubernetes,
    pub pod: &'a Value,
    /// The top of the Node's files.
    pub host: &'a Path,
}

impl Volumes<'_> {
    /// Where the volume of this name is.
    pub fn path(&self, name: &Value) -> PathBuf {
        let volume = items(&self.pod["spec"]["volumes"]).find(|it| it["name"] == *name).unwrap();
        let claim = volume["persistentVolumeClaim"]["claimName"].as_str();
        match (volume["hostPath"]["path"].as_str(), claim) {
            (Some(path), _) => self.host.join(path.trim_start_matches('/')),
            (_, Some(claim)) => self.host.join("claims").join(claim),
            _ => self.home().join(text(name)),
        }
    }

    pub fn home(&self) -> PathBuf {
        self.host.join("var/lib/kubelet/pods").join(text(&self.pod["metadata"]["uid"]))
    }

    /// Brings them up to date. None while something that one needs is missing.
    pub fn fill(&self) -> Option<()> {
        for volume in items(&self.pod["spec"]["volumes"]) {
            let path = self.path(&volume["name"]);
            if volume["hostPath"]["type"] == "" {
                assert!(path.exists(), "the host has no {}", volume["hostPath"]["path"]);
                continue;
            }
            fs::create_dir_all(&path).unwrap();
            for source in items(&volume["projected"]["sources"]).chain([volume]) {
                let files = self.files_of(source, &path)?;
                if volume.get("configMap").is_some() {
                    let is_old =
                        |it: &fs::DirEntry| files.iter().all(|(name, _)| it.file_name() != **name);
                    let old = fs::read_dir(&path).unwrap().flatten().filter(is_old);
                    old.for_each(|file| fs::remove_file(file.path()).unwrap());
                }
                for (name, bytes) in files {
                    if fs::read(path.join(&name)).ok().as_ref() != Some(&bytes) {
                        fs::write(path.join(".draft"), bytes).unwrap();
                        fs::rename(path.join(".draft"), path.join(name)).unwrap();
                    }
                }
            }
        }
        Some(())
    }

    fn files_of(&self, source: &Value, directory: &Path) -> Option<Vec<(String, Vec<u8>)>> {
        if let Some(map) = source.get("configMap") {
            return self.keys_of("configmaps", &map["name"], map);
        }
        if let Some(secret) = source.get("secret") {
            return self.keys_of("secrets", &secret["secretName"], secret);
        }
        let mut files = Vec::new();
        for item in items(&source["downwardAPI"]["items"]) {
            files.push((text(&item["path"]).into(), self.field(&item["fieldRef"]).into()));
        }
        if let Some(wanted) = source.get("serviceAccountToken")
            && !directory.join(text(&wanted["path"])).exists()
        {
            files.push((text(&wanted["path"]).into(), self.token(wanted.get("audience"))?.into()));
        }
        Some(files)
    }

    /// The keys that `choice` lists, or else all.
    pub fn keys_of(
        &self,
        kind: &str,
        name: &Value,
        choice: &Value,
    ) -> Option<Vec<(String, Vec<u8>)>> {
        let object = self.kubernetes.call("GET", &self.url(kind, name), &Value::Null).ok();
        let data = object.or((choice["optional"] == true).then_some(Value::Null))?["data"].take();
        let bytes = |value: &Value| match kind {
            "secrets" => serde_json::from_value::<ByteString>(value.clone()).unwrap().0,
            _ => text(value).into(),
        };
        if choice["items"].is_null() {
            let all = data.as_object().into_iter().flatten();
            return Some(all.map(|(key, value)| (key.clone(), bytes(value))).collect());
        }
        let chosen =
            |it: &Value| Some((text(&it["path"]).into(), bytes(data.get(text(&it["key"]))?)));
        items(&choice["items"]).map(chosen).collect()
    }

    pub fn field(&self, reference: &Value) -> &str {
        text(text(&reference["fieldPath"]).split('.').fold(self.pod, |object, key| &object[key]))
    }

    /// One of the pod's account that is bound to the pod.
    pub fn token(&self, audience: Option<&Value>) -> Option<String> {
        let Value::Object(metadata) = &self.pod["metadata"] else { return None };
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]});
        let request =
            json!({"spec": {"audiences": Vec::from_iter(audience), "boundObjectRef": pod}});
        let account = self.url("serviceaccounts", &self.pod["spec"]["serviceAccountName"]);
        let answer = self.kubernetes.call("POST", &format!("{account}/token"), &request).ok()?;
        Some(text(&answer["status"]["token"]).into())
    }

    pub fn url(&self, kind: &str, name: &Value) -> String {
        format!(
            "/api/v1/namespaces/{}/{kind}/{}",
            text(&self.pod["metadata"]["namespace"]),
            text(name)
        )
    }
}
