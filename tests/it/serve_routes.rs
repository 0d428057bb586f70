//! The routes of `serve`, its listeners' limits, and its end.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use crate::harness::{http::*, *};

/// A `serve` with no authentication, and a client for each of its ports.
fn serve_both_ports(cluster: &Cluster, args: &[&str]) -> (Serve, [Client; 2]) {
    let (cert, key) = cluster.ca.issue(&["localhost"]).files("serve");
    let fixed = ["--auth=none", "--via=direct", "--tls-cert", &cert, "--tls-key", &key];
    let serve = cluster.serve(&[&fixed, args].concat());
    let clients = [serve.http.clone(), Client::tls(&serve.tls_address, "localhost", &cluster.ca)];
    (serve, clients)
}

fn set_port(hook: &Staged, port: u16) {
    hook.patch_webhook(json!({"clientConfig": {"service": {"port": port}}}));
}

/// Sends a request and leaves its answer unread.
fn begin(client: &Client, path: &str) -> Connection {
    let mut connection = client.connect().unwrap();
    let stream = connection.stream.get_mut();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    stream.flush().unwrap();
    connection
}

fn status_line(connection: &mut Connection) -> String {
    read_head(&mut connection.stream).unwrap().0
}

#[test]
fn the_gate_filters_waits_and_drains() {
    with_cluster(|cluster| {
        let hook = Hook::new("policy").install(cluster);
        let _optional = Hook::new("optional").fail_open().without_service().install(cluster);
        let (serve, [_, tls]) = serve_both_ports(cluster, &["--shutdown-delay=2s"]);
        let gate = |query: &str| serve.get(&format!("/gate?{query}")).status;
        assert_eq!([gate(""), gate("strict=true"), gate("wait=soon")], [200, 503, 400]);

        set_port(&hook, 444);
        wait_until("the gate closes", || gate("") == 503);
        assert_eq!(tls.get("/gate").json()["blocking"], json!(["policy.example.com"]));
        assert_eq!(serve.get("/readyz").status, 200);
        for closed in ["namespace=policy", "resource=configmaps", "webhook=policy", "wait=200ms"] {
            assert_eq!(gate(closed), 503, "{closed}");
        }
        for open in ["namespace=default", "resource=deployments.apps", "operation=DELETE"] {
            assert_eq!(gate(open), 200, "{open}");
        }

        let mut waiting = begin(&tls, "/gate?wait=5m");
        assert_eq!(gate("wait=200ms"), 503);
        set_port(&hook, 443);
        assert!(status_line(&mut waiting).contains("200"));

        let mut waiting = begin(&tls, "/gate?wait=5m&strict=true");
        assert_eq!(gate("wait=200ms&strict=true"), 503);
        serve.process.signal("TERM");
        assert_eq!(tls.get("/livez").status, 200, "the port stays open during the delay");
        assert!(status_line(&mut waiting).contains("503"), "a wait ends with the verdict");
        serve.process.wait().expect_status(0);
    });
}

#[test]
fn before_the_first_report_it_is_alive_and_nothing_more() {
    with_cluster(|cluster| {
        let hook = Hook::new("slow").timeout(30).transport(Transport::silent()).install(cluster);
        let args = ["serve", "--auth=none", "--via=direct", "--connect-timeout=30s"];
        let serve = Serve::start(cluster.admitwatch(&args));
        let statuses = ["/livez", "/", "/readyz", "/gate", "/report"].map(|p| serve.get(p).status);
        assert_eq!(statuses, [200, 200, 503, 503, 503]);
        wait_until("the gate says what it is waiting for", || {
            serve.get("/gate").text().contains("waiting for slow.example.com")
        });
        let metrics = serve.get("/metrics").text();
        assert!(metrics.contains("\nadmitwatch_gate_open 0\n"), "{metrics}");
        assert!(metrics.contains("\nadmitwatch_report_stale 1\n"), "{metrics}");

        cluster.delete(&hook.configuration);
        assert_eq!(serve.get("/gate?wait=80s").status, 200);
    });
}

#[test]
fn crowds_and_odd_clients_leave_the_probes_answering() {
    with_cluster(|cluster| {
        let _broken = Hook::new("broken").without_service().install(cluster);
        let (serve, clients) = serve_both_ports(cluster, &[]);
        let foreign = serve.http.header("Host", "rebound.example.com:8080");
        assert_eq!(["/", "/report", "/gate"].map(|path| foreign.get(path).status), [403; 3]);

        for client in clients {
            let oversized = client.header("X-Padding", &"x".repeat(33_000));
            assert_eq!(oversized.get("/livez").status, 431);
            assert_eq!(client.post("/gate", &json!({})).status, 405);

            let waiting: Vec<_> = (0..128).map(|_| begin(&client, "/gate?wait=5m")).collect();
            wait_until("a further wait is refused", || client.get("/gate?wait=1ms").status == 429);
            let silent: Vec<_> =
                (0..300).map(|_| TcpStream::connect(&client.address).unwrap()).collect();
            let statuses = ["/livez", "/readyz", "/metrics", "/gate"].map(|p| client.get(p).status);
            assert_eq!(statuses, [200, 200, 200, 503]);
            assert!(serve.process.open_files() < 256 + 50, "{}", serve.process.open_files());

            drop((waiting, silent));
            wait_until("callers that left make room", || {
                client.get("/gate?wait=1ms").status == 503
            });
        }

        side_by_side([&serve.http.address, &serve.tls_address], |address| {
            let mut trickle = TcpStream::connect(address).unwrap();
            // A TLS record that never completes; to the plain port, a header that never ends.
            let start: &[u8] = if *address == serve.tls_address {
                b"\x16\x03\x01\x3f\xff\x01\x00\x3f\xfb"
            } else {
                b"GET / HTTP/1.1\r\nX: "
            };
            trickle.write_all(start).unwrap();
            wait_until("a trickling client is cut off", || trickle.write_all(b"x").is_err());
            assert!(!matches!(trickle.read(&mut [0]), Ok(1)));
        });
    });
}

#[test]
fn bad_settings_end_it_with_one_line() {
    isolated(|| {
        let taken = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = taken.local_addr().unwrap().to_string();
        let garbage = file("garbage.pem", "not a key");
        let cases: [(&[&str], &str); 4] = [
            (&["--listen", &address], "--listen"),
            (&["--http-listen", &address], "--http-listen"),
            (&["--tls-cert", &garbage, "--tls-key", &garbage], "garbage.pem"),
            (&[], "kubeconfig"),
        ];
        for (args, named) in cases {
            let run = admitwatch(&["serve"]).args(args).run().expect_status(2);
            assert!(run.stderr.contains(named) && run.stderr.lines().count() == 1, "{run}");
        }
    });
}

#[test]
fn the_api_description_fits_the_answers() {
    with_cluster(|cluster| {
        let record = r#"{"failurePolicy":"Fail","version":1}"#;
        let annotations = json!({"working.example.com/admitwatch-bypass": record});
        let _working = (Hook::new("working").fail_open())
            .configuration(json!({"metadata": {"annotations": annotations}}))
            .pods([Pod::default(), Pod::default().not_ready()])
            .install(cluster);
        let _broken = Hook::new("broken").pods([Pod::default().not_listening()]).install(cluster);
        let (serve, _) = serve_both_ports(cluster, &[]);
        let report = serve.report();
        for list in
            [&report["causes"], &report["bypasses"], &webhook(&report, "working")["unreadyPods"]]
        {
            assert!(list[0].is_object(), "{report:#}");
        }
        let api = serve.get("/openapi.json").json();
        for (path, item) in api["paths"].as_object().unwrap() {
            let answer = serve.get(path);
            let media = answer.headers.get("content-type").unwrap().split(';').next().unwrap();
            let schema = &item["get"]["responses"][answer.status.to_string()]["content"][media];
            assert!(schema.is_object(), "{path} gave {} {media}", answer.status);
            if media == "application/json" && path != "/openapi.json" {
                assert_described(&answer.json(), &schema["schema"], &api);
            }
        }
    });
}

/// Stricter than JSON Schema: a field that the description lacks is a failure too.
fn assert_described(value: &Value, schema: &Value, api: &Value) {
    if let Some(reference) = schema["$ref"].as_str() {
        return assert_described(value, api.pointer(&reference[1..]).unwrap(), api);
    }
    let kind = match value {
        Value::Object(fields) => {
            for required in schema["required"].as_array().unwrap() {
                assert!(
                    fields.contains_key(required.as_str().unwrap()),
                    "no {required} in {value}"
                );
            }
            for (name, field) in fields {
                assert!(schema["properties"][name].is_object(), "{name} is not described");
                assert_described(field, &schema["properties"][name], api);
            }
            "object"
        }
        Value::Array(items) => {
            items.iter().for_each(|item| assert_described(item, &schema["items"], api));
            "array"
        }
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    assert!(schema["type"].to_string().contains(kind), "{value} is not {schema}");
    assert!(schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value)), "{value}");
}
