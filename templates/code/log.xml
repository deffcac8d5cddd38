{% import "parts/atom.xml" as atom %}
{% set title = mirror.name ~ ": " ~ place.revision.name ~ (" " ~ place.path if place.path else "") %}
{% call atom.feed(title, links.code("commits", place.revision, place.path, **filters), commits[0].committer.at if commits else mirror.created_at) %}
{% for commit in commits %}
{% call atom.entry(commit.summary.subject, links.commit(commit.summary.id), commit.committer.at, commit.author.name) %}<pre>{{ commit.message }}</pre>{% endcall %}
{% endfor %}
{% endcall %}
