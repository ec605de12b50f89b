"""The chart with the Secrets, registries and rules that a cluster already has. Run by `make test-chart`."""

import re

import pytest
import yaml

from rendered import EVERYTHING, REQUIRED, container_of, objects, pod_of, secret_behind, workloads
from support.postgres import PASSWORD
from support.system import REPO

DOCS = (REPO / "docs/deploy.md").read_text()


def variables_of(workload, secrets, directory):
    """As a kubelet makes them, with each mounted key as a file in `directory`."""
    variables = {}
    for each in container_of(workload)["env"]:
        name = each["name"]
        if "valueFrom" in each:
            reference = each["valueFrom"]["secretKeyRef"]
            variables[name] = secrets[reference["name"]][reference["key"]]
        elif each["value"].startswith("/etc/outboxd/"):
            secret, key = secret_behind(workload, name)
            (directory / name).write_text(secrets[secret][key])
            variables[name] = directory / name
        else:
            variables[name] = re.sub(r"\$\$|\$\((\w+)\)", lambda m: variables[m[1]] if m[1] else "$", each["value"])
    return variables


def migrate(api, env, values, secrets, code=0):
    """Runs the hook's command with the hook's variables. Every host name leads to the test's server."""
    job = objects(api, {**REQUIRED, **values})["Job", "outboxd-migrate"]
    variables = {"OUTBOXD_DATABASE_URL": None, "PGHOSTADDR": "127.0.0.1", "PGPORT": env.pg.port,
                 **variables_of(job, secrets, env.directory)}
    return env.run(*container_of(job)["args"], env=variables, code=code)


@pytest.mark.parametrize("operator", ["CloudNativePG", "Zalando", "Bitnami"])
def test_each_recipe_of_the_manual_connects_with_that_operators_secret(api, lab, operator):
    password, certs = "p'a ss\\$(word)", lab.certs()
    pg = lab.postgres(hba=PASSWORD)
    pg.sql(f"CREATE ROLE shop LOGIN PASSWORD $p${password}$p$")
    env = lab.env(pg=pg, database="shop", owner="shop", migrate=False)
    secrets = {
        "pg-app": {"host": "pg-rw", "port": str(pg.port), "username": "shop", "dbname": "shop", "password": password},
        "pg-ca": {"ca.crt": certs.ca.read_text()},
        "shop.pg.credentials.postgresql.acid.zalan.do": {"username": "shop", "password": password},
        "pg-postgresql": {"password": password}}
    recipe = yaml.safe_load(re.search(f"```yaml\n(# {operator}.*?)```", DOCS, re.S)[1])
    if "tls" in recipe["database"]:
        assert "SSL was required" in migrate(api, env, recipe, secrets, code=3).stderr
        pg.enable_tls(certs, certs.issue(names="DNS:pg-rw"))
    migrate(api, env, recipe, secrets)
    assert env.one("SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = 'outbox'") == "shop"


def test_other_credentials_take_the_rest_from_the_publishers_and_values_stay_text(api, lab):
    env = lab.env(database="a b'c\\$(d)", migrate=False)
    owner = env.pg.create_role(options="SUPERUSER")
    values = {"database": {"existingSecret": "usual", "hostKey": "host", "port": env.pg.port, "name": env.database,
                           "user": "nobody"},
              "migration": {"database": {"existingSecret": "owner", "userKey": "username"}}}
    migrate(api, env, values, {"usual": {"host": "pg"}, "owner": {"username": owner}})
    assert env.one("SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = 'outbox'") == owner


def test_a_tls_mode_holds_without_a_secret_and_against_the_url(api, lab):
    env = lab.env(pg=lab.postgres(), migrate=False)
    secrets = {"it": {"url": env.url(sslmode="disable")}}

    def outcome(mode, code):
        return migrate(api, env, {"database": {"existingSecret": "it", "tls": {"mode": mode}}}, secrets, code).stderr

    assert "SSL was required" in outcome("require", 3)
    env.pg.enable_tls(lab.certs())
    assert "certificate verify failed" in outcome("verify-full", 3)
    outcome("require", 0)


@pytest.mark.parametrize("registry, image, expected", [
    ("mirror.example:5000", {"repository": "registry.example/team/outboxd"}, "mirror.example:5000/team/outboxd"),
    ("mirror.example", {"repository": "outboxd"}, "mirror.example/outboxd"),
    ("", {"repository": "team/outboxd"}, "team/outboxd"),
    ("", {"repository": "outboxd", "pullPolicy": "Never"}, "outboxd")])
def test_image_comes_from_the_users_registry(api, registry, image, expected):
    values = {**REQUIRED, "image": {**image, "tag": "7"}, "imagePullSecrets": [{"name": "a"}, {"name": "b"}],
              "global": {"imageRegistry": registry, "imagePullSecrets": ["a"]}}
    for workload in workloads(objects(api, values)):
        assert container_of(workload)["image"] == f"{expected}:7"
        assert pod_of(workload)["spec"]["imagePullSecrets"] == [{"name": "a"}, {"name": "b"}]


def test_page_is_open_to_the_cluster_only_when_asked(api):
    for ui, flags in {False: [], True: ["--ui-local"], "cluster": ["--ui"]}.items():
        args = container_of(objects(api, {**REQUIRED, "ui": ui})["Deployment", "outboxd"])["args"]
        assert args == ["run", *flags]


def test_patterns_go_to_the_commands_that_take_them_and_the_schema_to_the_rest(api):
    for container in map(container_of, workloads(objects(api, EVERYTHING))):
        variables = {each["name"]: each.get("value") for each in container["env"]}
        expected = ("tenant_*,shop", "eu_*") if container["args"][0] in ("run", "migrate", "doctor") else ("shop", None)
        assert (variables["OUTBOXD_SCHEMA"], variables.get("OUTBOXD_DATABASE")) == expected


def test_labels_annotations_and_dns_reach_everything(api):
    rendered = objects(api, EVERYTHING)
    for each in [*rendered.values(), *map(pod_of, workloads(rendered))]:
        labels = each["metadata"]["labels"]
        assert (labels["cost-centre"], labels["app.kubernetes.io/instance"]) == ("7", "outboxd")
        if each.get("kind") == "Deployment":
            assert each["metadata"]["annotations"] == {"reloader.stakater.com/auto": "true"}
        if each.get("kind") == "NetworkPolicy":
            assert {"port": 5353, "protocol": "UDP"} in each["spec"]["egress"][0]["ports"]
