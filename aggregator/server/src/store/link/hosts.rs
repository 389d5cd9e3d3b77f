//! Splits a URL with several hosts, as libpq takes it, into a URL for each.

/// Every host is tried for being the primary, so the values that ask for less are met too.
const SESSION_KINDS: [&str; 3] = ["any", "read-write", "primary"];

/// `variable` looks up libpq's environment variables.
pub fn split(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Vec<String>, String> {
    let rest = ["postgres://", "postgresql://"].iter().find_map(|scheme| url.strip_prefix(scheme));
    let rest = rest.ok_or("it does not start with postgres://")?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (user, places) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));

    let mut pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let mut take = |key: &str| pairs.extract_if(.., |(name, _)| name == key).last().map(|it| it.1);
    if let Some(kind) = take("target_session_attrs").filter(|it| !SESSION_KINDS.contains(&&**it)) {
        return Err(format!(
            "Muster needs the primary, so target_session_attrs cannot be {kind:?}"
        ));
    }
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for place in places.split(',') {
        let (host, port) = match place.rsplit_once(':') {
            Some(parts) if !place.ends_with(']') => parts,
            _ => (place, ""),
        };
        hosts.push(decode(host));
        ports.push(port.to_owned());
    }
    // As in libpq, the query beats what comes before it, and that beats the environment.
    let mut settle = |key: &str, in_authority: Vec<String>| {
        let list = |text: String| text.split(',').map(String::from).collect();
        let in_authority = Some(in_authority).filter(|all| all.iter().any(|it| !it.is_empty()));
        let in_environment = || variable(&format!("PG{}", key.to_uppercase())).map(list);
        take(key).map(list).or(in_authority).or_else(in_environment).unwrap_or_default()
    };
    let lists = [("host", hosts), ("port", ports), ("hostaddr", Vec::new())];
    let lists = lists.map(|(key, in_authority)| (key, settle(key, in_authority)));
    let count = lists[0].1.len().max(lists[2].1.len()).max(1);
    for (key, list) in &lists {
        if !(list.is_empty() || list.len() == count || (*key == "port" && list.len() == 1)) {
            return Err(format!("it has {count} hosts and {} values of {key}", list.len()));
        }
    }

    // sqlx takes a user only before a host, which the query then replaces.
    let authority = if user.is_empty() { String::new() } else { format!("{user}localhost") };
    let single = |index: usize| {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(&pairs);
        for (key, list) in &lists {
            match list.get(index).or(list.first()).map(String::as_str) {
                Some("") if *key == "port" => query.append_pair(key, "5432"),
                None | Some("") => continue,
                Some(value) => query.append_pair(key, value),
            };
        }
        format!("postgres://{authority}{path}?{}", query.finish())
    };
    Ok((0..count).map(single).collect())
}

fn decode(host: &str) -> String {
    let escaped = host.replace('+', "%2B").replace('=', "%3D").replace('&', "%26");
    form_urlencoded::parse(escaped.as_bytes()).map(|(text, _)| text).collect()
}

#[cfg(test)]
mod tests {
    use sqlx::postgres::PgConnectOptions;

    use super::*;

    fn places(url: &str) -> Result<String, String> {
        let variable = |name: &str| (name == "PGHOST").then(|| "e1,e2".to_owned());
        let describe = |url: &String| {
            let options: PgConnectOptions = url.parse().unwrap();
            let socket = options.get_socket().map(|path| path.display().to_string());
            let host = socket.unwrap_or(options.get_host().into());
            format!("{}@{host}:{}", options.get_username(), options.get_port())
        };
        Ok(split(url, variable)?.iter().map(describe).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn hosts_and_ports_are_paired_as_libpq_pairs_them() {
        for (url, expected) in [
            ("postgres://u:a,b%40@db:1/muster", "u@db:1"),
            ("postgresql://u@a:1,b,[::1]:3/muster", "u@a:1 u@b:5432 u@[::1]:3"),
            ("postgres://u@a:1,%2Frun%2Fpg:2?target_session_attrs=read-write", "u@a:1 u@/run/pg:2"),
            ("postgres:///muster?host=a,/run/pg&port=7&user=u", "u@a:7 u@/run/pg:7"),
            ("postgres://u@ignored/muster?host=a,b&port=1,2", "u@a:1 u@b:2"),
            ("postgres:///muster?user=u&port=1", "u@e1:1 u@e2:1"),
        ] {
            assert_eq!(places(url).as_deref(), Ok(expected), "{url}");
        }
    }

    #[test]
    fn lists_that_do_not_match_and_standbys_are_refused() {
        for (url, words) in [
            ("postgres://a,b,c/muster?port=1,2", "3 hosts and 2 values of port"),
            ("postgres://a,b/muster?hostaddr=10.0.0.1", "2 hosts and 1 values of hostaddr"),
            ("postgres://a,b/muster?target_session_attrs=standby", "needs the primary"),
            ("mysql://a", "does not start with"),
        ] {
            assert!(places(url).unwrap_err().contains(words), "{url}");
        }
    }
}
