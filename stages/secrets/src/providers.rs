//! The token formats. Each has a prefix that its provider chose so that it could be recognised.

use std::ops::RangeInclusive;

use crate::token::Alphabet::{self, Alphanumeric, Base64, Dotted, Hex, Path, Upper, UrlSafe};
use crate::token::Format;

const AWS_SECRET_NAMES: &[&str] = &["aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"];
const GITLAB: &[&str] =
    &["glpat-", "gldt-", "glrt-", "glptt-", "glcbt-", "glft-", "gloas-", "glsoat-", "glagent-", "GR1348941"];
const SLACK_WEBHOOKS: &[&str] = &["hooks.slack.com/services/", "hooks.slack.com/workflows/"];

/// "OpenAI" in base64.
const OPENAI_INFIX: &str = "T3BlbkFJ";

pub static FORMATS: &[Format] = &[
    format("1password", "1Password service account token", &["ops_eyJ"], Base64, 250..=2000),
    format("age", "age secret key", &["AGE-SECRET-KEY-1"], Upper, 58..=58),
    format("anthropic", "Anthropic API key", &["sk-ant-"], UrlSafe, 80..=200),
    format("aws", "AWS access key id", &["AKIA", "ASIA"], Upper, 16..=16),
    Format { assigned: true, ..format("aws", "AWS secret access key", AWS_SECRET_NAMES, Base64, 40..=40) },
    format("crates-io", "crates.io token", &["cio"], Alphanumeric, 32..=32),
    format("databricks", "Databricks token", &["dapi"], Hex, 32..=32),
    format("digitalocean", "DigitalOcean token", &["dop_v1_", "doo_v1_", "dor_v1_"], Hex, 64..=64),
    format("docker", "Docker Hub token", &["dckr_pat_", "dckr_oat_"], UrlSafe, 27..=32),
    format("doppler", "Doppler token", &["dp.pt."], Alphanumeric, 40..=44),
    format("github", "GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], Alphanumeric, 36..=251),
    format("github", "GitHub fine-grained token", &["github_pat_"], UrlSafe, 82..=244),
    format("gitlab", "GitLab token", GITLAB, UrlSafe, 20..=300),
    format("google", "Google API key", &["AIza"], UrlSafe, 35..=35),
    format("google", "Google OAuth client secret", &["GOCSPX-"], UrlSafe, 28..=28),
    format("grafana", "Grafana service account token", &["glsa_"], UrlSafe, 41..=41),
    format("grafana", "Grafana Cloud token", &["glc_"], Base64, 32..=400),
    format("hugging-face", "Hugging Face token", &["hf_", "api_org_"], Alphanumeric, 34..=34),
    format("linear", "Linear API key", &["lin_api_"], Alphanumeric, 40..=40),
    format("npm", "npm token", &["npm_"], Alphanumeric, 36..=36),
    Format { infix: OPENAI_INFIX, ..format("openai", "OpenAI API key", &["sk-"], UrlSafe, 48..=250) },
    format("postman", "Postman API key", &["PMAK-"], Path, 59..=59),
    format("pulumi", "Pulumi token", &["pul-"], Hex, 40..=40),
    format("pypi", "PyPI token", &["pypi-AgEIcHlwaS5vcmc"], UrlSafe, 50..=1000),
    format("rubygems", "RubyGems API key", &["rubygems_"], Hex, 48..=48),
    format("sendgrid", "SendGrid API key", &["SG."], Dotted, 66..=66),
    format("sentry", "Sentry token", &["sntryu_"], Hex, 64..=64),
    format("shopify", "Shopify token", &["shpat_", "shpca_", "shppa_", "shpss_"], Hex, 32..=32),
    format("slack", "Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxe-", "xapp-"], Path, 32..=250),
    format("slack", "Slack webhook", SLACK_WEBHOOKS, Path, 43..=100),
    format("stripe", "Stripe live key", &["sk_live_", "rk_live_"], Alphanumeric, 24..=247),
    format("vault", "Vault token", &["hvs.", "hvb."], UrlSafe, 24..=500),
];

const fn format(
    rule: &'static str,
    description: &'static str,
    prefixes: &'static [&'static str],
    alphabet: Alphabet,
    length: RangeInclusive<usize>,
) -> Format {
    Format { rule, description, prefixes, alphabet, length, infix: "", assigned: false }
}
