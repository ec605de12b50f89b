"""The chart, the manifests and the compose file, against a real API server with no node. Run by `make test-chart`."""

import json
import re
from pathlib import Path

import pytest
import yaml

from kube import CHART, HELMS, SIDECAR_MANIFEST, documents, tool
from rendered import EVERYTHING, REQUIRED, container_of, objects, pod_of, render, secret_behind, workloads
from support.outboxd import find_binary
from support.system import REPO, clean_environment, run

COPY = {"table": "accounts", "target": {"existingSecret": "copy"}}

both_helms = pytest.mark.parametrize("helm", HELMS)


@both_helms
@pytest.mark.parametrize("values", [REQUIRED, EVERYTHING], ids=["required", "everything"])
def test_chart_lints_and_the_api_server_accepts_it(api, helm, values):
    api.helm(helm, "lint", "--strict", CHART, values=values)
    api.apply(render(api, values, helm), "--dry-run=server")


@pytest.mark.parametrize("damage, complaint", [
    (("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true"), "PodSecurity"),
    (("readinessProbe:", "readynessProbe:"), "unknown field")])
def test_the_api_server_would_notice_a_mistake(api, damage, complaint):
    [deployment] = [part for part in render(api, REQUIRED).split("\n---\n") if "kind: Deployment" in part]
    refused = api.apply(deployment.replace(*damage), "--dry-run=server", check=False)
    assert refused.returncode and complaint in refused.stderr


@pytest.mark.parametrize("release", ["y", "123", "a.b", "x" * 53])
def test_any_release_name_gives_valid_and_distinct_names(api, release):
    values = {**EVERYTHING, "reconcile": {"a" * 39 + last: COPY for last in "12"}}
    text = render(api, values, release=release)
    names = [(each["kind"], each["metadata"]["name"]) for each in documents(text)]
    assert len(set(names)) == len(names)
    api.apply(text, "--dry-run=server")


@both_helms
def test_release_installs_upgrades_and_uninstalls(api, helm):
    # Without a node a hook would never end.
    notes = api.helm(helm, "install", "outboxd", CHART, "--no-hooks", values=REQUIRED).stdout
    assert "exec deploy/outboxd -- outboxd status" in notes
    assert api.get("deployment", "outboxd")["spec"]["replicas"] == 2
    api.helm(helm, "upgrade", "outboxd", CHART, "--no-hooks", values=EVERYTHING)
    assert len(api.get("deployments,cronjobs")["items"]) == 9
    api.helm(helm, "uninstall", "outboxd", "--no-hooks")
    assert not api.get("deployments,cronjobs,pdb,networkpolicies,servicemonitors,prometheusrules")["items"]


@both_helms
@pytest.mark.parametrize("setting, named", [
    ("database.existingSecret=", "existingSecret"),
    ("database.host=db", "nameKey"),
    ("database.host=db,database.hostKey=host", "not both"),
    ("database.existingSecret=,database.host=db,database.name=shop,database.userKey=user", "existingSecret"),
    ("database.tls.mode=prefer", "mode"),
    ("database.tls.mode=verify-ca", "needs a Secret"),
    ("image.repository=", "image.repository is required"),
    ("image.repository=outboxd", "Docker Hub"),
    ("ui=everyone", "ui"),
    ("mirror.a.target.existingSecret=s", "exactly one of"),
    ("reconcile.a.table=a,reconcile.a.all=true,reconcile.a.target.existingSecret=s", "exactly one of"),
    ("capture.a.tables={a}", "source"),
    ("nats.url=", "url"),
    ("nats.url=nats://user:hunter2@nats:4222", "url"),
    ("replicaCount=3", "replicaCount"),
    ("database.url=postgresql://x", "url"),
    ("deployment.replicas=two", "replicas"),
    ("lease=5", "lease"),
    ("logLevel=loud", "logLevel"),
    ("listen.port=80", "port"),
    ("image.digest=latest", "digest"),
    ("settings.retension=7d", "retension"),
    ("settings.on_loss=ignore", "on_loss"),
    ("grants.shop={admin}", "shop"),
    ("database.tls.existingSecret=tls,database.tls.certKey=tls.crt", "keyKey"),
    ("nats.auth.tokenKey=token", "tokenKey"),
    ("nats.auth.existingSecret=nats", "auth"),
    ("nats.auth.existingSecret=nats,nats.auth.tokenKey=token,nats.auth.credsKey=creds", "auth"),
    ("migration.database.urlKey=uri", "existingSecret"),
    ("verify.schedule=daily", "schedule"),
    ("mirror.a.table=a", "target"),
    ("mirror.a.table=a,mirror.a.target.existingSecret=s,mirror.a.replicas=2", "replicas"),
    ("mirror.a.table=t,mirror.a.target.existingSecret=s,mirror.b.table=t,mirror.b.target.existingSecret=s", "same"),
    ("reconcile.A_b.table=a,reconcile.A_b.target.existingSecret=s", "A_b"),
    ("migration.enabled=false,settings.retention=1d", "migration.enabled"),
    ("service.enabled=false,serviceMonitor.enabled=true", "service.enabled")])
def test_bad_value_is_refused_by_name(api, helm, setting, named):
    refused = api.helm(helm, "template", CHART, "--set", setting, values=REQUIRED, check=False)
    assert refused.returncode and named in refused.stderr, refused.stderr


def test_migration_applies_settings_and_grants_with_its_own_credentials(api):
    rendered = objects(api, EVERYTHING)
    job = rendered["Job", "outboxd-migrate"]
    assert {"--lanes=32", "--set=max_event_bytes=1000000", "--set=create_stream=false", "--set=source=/shop/$$(HOME)",
            "--grant=shop=writer", "--grant=shop=consumer", "--grant=relay=publisher"} < set(container_of(job)["args"])
    assert secret_behind(job, "OUTBOXD_DATABASE_URL_FILE") == ("owner", "url")
    assert not re.search("nats|password", json.dumps(job), re.IGNORECASE)
    assert [name for (_, name), each in rendered.items() if '"owner"' in json.dumps(each)] == ["outboxd-migrate"]


@both_helms
def test_argo_cd_can_replace_the_hook_annotations(api, helm):
    argo = {"argocd.argoproj.io/hook": "Sync", "argocd.argoproj.io/sync-wave": "-1"}
    removed = dict.fromkeys(["helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy"])
    values = {**REQUIRED, "networkPolicy": {"enabled": True}, "migration": {"annotations": {**removed, **argo}}}
    rendered = objects(api, values, helm=helm)
    for kind in ("Job", "NetworkPolicy"):
        assert rendered[kind, "outboxd-migrate"]["metadata"]["annotations"] == argo


@pytest.mark.parametrize("key, variable", [
    ("tokenKey", "OUTBOXD_NATS_TOKEN_FILE"), ("nkeyKey", "OUTBOXD_NATS_NKEY_FILE"),
    ("credsKey", "OUTBOXD_NATS_CREDS_FILE")])
def test_each_way_into_nats_reads_its_secret(api, key, variable):
    values = {**REQUIRED, "nats": {"url": "nats", "auth": {"existingSecret": "login", key: "it"}}}
    assert secret_behind(objects(api, values)["Deployment", "outboxd"], variable) == ("login", "it")


def test_checks_and_mirrors_get_their_table_and_target(api):
    rendered = objects(api, EVERYTHING)
    mirror, reconcile = rendered["Deployment", "outboxd-mirror-odd"], rendered["CronJob", "outboxd-reconcile-accounts"]
    assert (mirror["spec"]["replicas"], mirror["spec"]["strategy"]) == (1, {"type": "Recreate"})
    assert container_of(mirror)["args"] == ["mirror", '"Odd: name"', "--listen=[::]:9000"]
    assert secret_behind(mirror, "OUTBOXD_TARGET_URL_FILE") == ("copy", "uri")
    assert container_of(reconcile)["args"] == ["reconcile", "public.accounts", "--repair"]
    assert secret_behind(reconcile, "OUTBOXD_TARGET_URL_FILE") == ("copy", "url")
    assert container_of(rendered["Deployment", "outboxd-mirror-legacy"])["args"] == [
        "mirror", "a", "b", "--listen=[::]:9000"]
    legacy = rendered["CronJob", "outboxd-reconcile-legacy"]
    assert container_of(legacy)["args"] == ["reconcile", "--all"]
    assert secret_behind(legacy, "OUTBOXD_SOURCE_URL_FILE") == ("legacy", "url")
    capture = rendered["Deployment", "outboxd-capture-legacy"]
    assert container_of(capture)["args"] == ["capture", "a", "b", "--name=erp", "--publication=erp",
                                             "--exclude=a.secret", "--exclude=b.secret", "--listen=[::]:9000"]
    assert secret_behind(capture, "OUTBOXD_SOURCE_PASSWORD_FILE") == ("legacy", "password")
    assert capture["spec"]["replicas"] == 2 and "nats" not in json.dumps(capture).lower()
    verify = rendered["CronJob", "outboxd-verify"]
    assert container_of(verify)["args"] == ["verify", "--since=25h", "--repair", "--json"]
    assert secret_behind(verify, "OUTBOXD_DATABASE_URL_FILE") == ("operator", "url")


def test_selectors_choose_the_right_pods(api):
    rendered = objects(api, EVERYTHING)

    def chosen(labels):
        return [each["metadata"]["name"] for each in workloads(rendered)
                if labels.items() <= pod_of(each)["metadata"]["labels"].items()]

    service, monitor = rendered["Service", "outboxd"], rendered["ServiceMonitor", "outboxd"]["spec"]
    assert chosen(service["spec"]["selector"]) == ["outboxd"]
    assert chosen(rendered["PodDisruptionBudget", "outboxd"]["spec"]["selector"]["matchLabels"]) == ["outboxd"]
    assert len(chosen(rendered["NetworkPolicy", "outboxd"]["spec"]["podSelector"]["matchLabels"])) == 11
    for (kind, name), deployment in rendered.items():
        if kind == "Deployment":
            service, container = rendered["Service", name], container_of(deployment)
            assert chosen(service["spec"]["selector"]) == [name]
            assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
            assert service["spec"]["ports"] == [{"name": monitor["endpoints"][0]["port"], "port": 9000}]
            assert {"name": "OUTBOXD_LISTEN", "value": "[::]:9000"} in container["env"]
            assert container["livenessProbe"]["httpGet"] == {"path": "/healthz", "port": 9000}
            assert container["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": 9000}


@both_helms
def test_packaged_chart_carries_the_alert_rules(api, helm, tmp_path):
    api.helm(helm, "package", CHART, "--destination", tmp_path)
    rule = objects(api, EVERYTHING, helm=helm, chart=next(tmp_path.glob("*.tgz")))["PrometheusRule", "outboxd"]
    assert rule["spec"] == yaml.safe_load((REPO / "deploy/monitoring/alerts.yaml").read_text())
    assert rule["metadata"]["labels"]["release"] == "prometheus"


@both_helms
def test_sidecar_template_and_plain_manifest_agree(api, helm):
    text = render(api, {}, helm, "shop", api.example_chart())
    api.apply(text, "--dry-run=server")
    api.apply(SIDECAR_MANIFEST.read_text(), "--dry-run=server")
    [templated] = [pod_of(each)["spec"] for each in documents(text) if each["kind"] == "Deployment"]
    [plain] = [pod_of(each)["spec"] for each in documents(SIDECAR_MANIFEST.read_text())]
    assert (templated["initContainers"], templated["volumes"]) == (plain["initContainers"], plain["volumes"])
    [sidecar] = plain["initContainers"]
    assert sidecar["restartPolicy"] == "Always" and "readinessProbe" not in sidecar
    assert "/readyz" not in json.dumps(sidecar)


def test_program_knows_every_command_flag_and_variable_of_the_chart(api):
    containers = [container_of(each) for each in workloads(objects(api, EVERYTHING))]
    containers += pod_of(documents(SIDECAR_MANIFEST.read_text())[0])["spec"]["initContainers"]
    commands = json.loads(run([find_binary(), "help", "--json"]).stdout)["commands"]
    for container in containers:
        name, *args = container["args"]
        [flags] = [command["flags"] for command in commands if command["name"] == name]
        assert {arg.partition("=")[0] for arg in args if arg.startswith("--")} <= {"--" + f["name"] for f in flags}
        variables = {each["name"] for each in container["env"] if each["name"].startswith("OUTBOXD_")}
        for_health = {"OUTBOXD_LISTEN"} if "livenessProbe" in container else set()
        assert variables - for_health <= {flag["variable"] for flag in flags}, name


def test_chart_can_set_every_shared_setting(api, lab):
    env = lab.env(migrate=False)
    values = {**REQUIRED, "settings": EVERYTHING["settings"]}
    args = container_of(objects(api, values)["Job", "outboxd-migrate"])["args"]
    env.run(*(arg.replace("$$", "$") for arg in args))
    assert env.run("config", "--json").json() == {
        name: value if isinstance(value, str) else json.dumps(value) for name, value in values["settings"].items()}


def test_compose_file_is_valid_and_stays_on_loopback():
    text = run([tool("docker-compose"), "--file", REPO / "deploy/compose.yaml", "config", "--format=json"],
               env=clean_environment()).stdout
    services = json.loads(text)["services"]
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}
    build = services["outboxd"]["build"]
    assert (Path(build["context"]) / build["dockerfile"]).is_file()


def test_everything_names_the_version_of_the_program():
    version = re.search(r"\d+\.\d+\.\d+", run([find_binary(), "--version"]).stdout)[0]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert f"image: outboxd:{version}\n" in (REPO / "deploy/compose.yaml").read_text()
    assert f"ARG VERSION={version}\n" in (REPO / "deploy/Dockerfile").read_text()


def test_docs_name_every_value():
    docs = (REPO / "docs/deploy.md").read_text()
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert [name for name in values if not re.search(rf"`{name}[`.]", docs)] == []
