"""100 checks, of which the first has 100 pings with bodies of the largest size that is kept by default."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.utils.timezone import now
from hc.accounts.models import Profile, Project
from hc.api.models import Channel, Check, Ping

CODE = "00000000-0000-4000-8000-{:012}"
LOG = ("backed up 1,024 files\n" * 500)[:10_000]

user = User.objects.create_user("ci", "ci@example.org", "ci-password")
Profile.objects.create(user=user, check_limit=500)
keys = {"api_key": "w" * 32, "api_key_readonly": "r" * 32, "ping_key": "p" * 22, "badge_key": "ci"}
project = Project.objects.create(owner=user, code=CODE.format(0), show_slugs=True, **keys)
channel = Channel.objects.create(project=project, code=CODE.format(0), kind="email", value="ci@example.org")
for n in range(100):
    names = {"code": CODE.format(n), "name": f"job {n}", "slug": f"job-{n}", "tags": f"team-{n % 5}"}
    check = Check.objects.create(
        project=project, status="up", last_ping=now(), n_pings=100 * (n == 0), **names
    )
    check.channel_set.add(channel)

Check.objects.update(created=now() - timedelta(days=2))
first = Check.objects.get(code=CODE.format(0))
body = {"body_raw": LOG.encode()} if hasattr(Ping, "body_raw") else {"body": LOG}
for n in range(1, 101):
    when = now() - timedelta(minutes=101 - n)
    Ping.objects.create(owner=first, n=n, created=when, method="POST", remote_addr="127.0.0.1", **body)
