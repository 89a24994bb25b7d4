import pytest

from herdr_mcp.policy.secrets import Secrets

SECRET = """
    .env .ENV.local .env.swp #.env# prod.env prod.env.local prod.env.bak .envrc .envrc.local .flaskenv
    .dev.vars id_rsa id_ed25519_work id_rsa.bak .id_rsa.swp tls/server.key server.pem~ work.ovpn
    terraform.tfstate terraform.tfstate.backup terraform.tfstate.1700000000.backup secrets.auto.tfvars
    credentials.json credentials.json.bak secrets.yaml~ .secrets.toml .secrets.yml.swp prod.secrets.yaml
    google-credentials.json application_default_credentials.json serviceAccountKey.json token.pickle
    app-firebase-adminsdk-x1.json client_secret_1.json .token.json .netrc .netrc.old _netrc .my.cnf .s3cfg
    kubeconfig .zsh_history .claude.json .claude/.credentials.json .codex/auth.json .pi/agent/auth.json
    .gemini/oauth_creds.json .config/.wrangler/config/default.toml .cloudflared/tunnel.json
    .git/config .bare/config .svn/pristine/ab/ab12.svn-base .hg/hgrc .jj/repo/config.toml
    app.git/config app.git/worktrees/main/commondir app.git/objects/info/alternates app.git/hooks/update
    secrets/db secrets/db.txt secrets/set-up.sh credentials/prod.json
"""
PLAIN = """
    .env.example .env.sample prod.env.template id_rsa.pub credentials.example.json env.py environment.ts
    secrets.py tokenizer.py tokens.json token.go keys.ts monkey.js auth.json agent/auth.json kubeconfig.go
    charts/external-secrets.yaml test_credentials.py .gitignore .github/workflows/ci.yml .wrangler/tmp/a.js
    app.git/main/config app.git/config/routes.rb
    secrets/store.py secrets/Makefile secrets/go.mod secrets/package.json secrets/py.typed secrets/.gitignore
    credentials/BUILD.bazel credentials/store.dart credentials/vault.m views/credentials/index.html.erb
"""


@pytest.mark.parametrize(("names", "hidden"), [(SECRET, True), (PLAIN, False)], ids=["secret", "plain"])
def test_secrets_and_their_copies_are_told_from_source(names, hidden):
    secrets = Secrets("/settings")
    assert [name for name in names.split() if secrets.hides(f"/code/{name}", "/code") != hidden] == []
