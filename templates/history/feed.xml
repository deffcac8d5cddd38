{% import "parts/atom.xml" as atom %}
{% from "parts/changes.html" import action_label, sync_title %}
{% call atom.feed(mirror.name ~ ": " ~ _("Sync history"), links.page("history"), shown[0].sync.at if shown else mirror.created_at) %}
{% for sync, harmless, changes in shown %}
{% call atom.entry(sync_title(sync, harmless), links.page("history/" ~ sync.id), sync.at) %}
<p>{{ sync_title(sync, harmless) }}</p>
<ul>
{% for change in changes.items %}
<li>{{ change.ref }}: {{ action_label(change) }}{{ " (" ~ _("frozen here") ~ ")" if change.frozen else "" }}
{% if change.is_reannotated %}({{ _("The commit is the same.") }})
{% elif change.action == "advanced" %}{% if change.commit %}{{ change.old_id }} → {{ change.new_id }}{% endif %}
{% else %}
{% if change.old_id and change.commit and change.kept %}<a href="{{ absolute(links.commit(change.commit.id)) }}">{{ change.commit.id }}</a>{% else %}{{ change.old_id or "" }}{% endif %}
{% if change.new_id %} → {{ change.new_commit_id or change.new_id }}{% endif %}
{% endif %}</li>
{% endfor %}
</ul>
{% endcall %}
{% endfor %}
{% endcall %}
