"""Two whole pull requests, shaped like busy ones in a Chinese documentation project."""

from tests.support.github_api import user

GUIDE, TABLE = "docs/guides/量化.md", "docs/api/overview.rst"
_HOUR = 3600
_STEPS = (
    "添加量化指南的提纲",
    "补充校准数据的说明",
    "加入 quantize 的示例",
    "说明 bits 参数的取值",
    "Fix the example's imports",
    "统一中英文之间的空格",
    "补充精度对比表",
    "删除过时的参数",
    "按评审意见调整措辞",
    "Apply suggestions from review\n\nCo-authored-by: reviewer-a <r@example.org>",
    "补充常见问题",
    "修正表格的对齐",
    "链接到 #6523 的总览表",
    "Run the formatter",
    "更新目录",
)
_DESCRIPTION = """\
为 `quantize` 新增一篇中文指南，背景见https://example.org/rfcs/42，相关的总览表在#6523。

- [x] 示例可以运行
- [x] 补充精度对比
- [ ] 英文版（另行提交）

| 位宽 | 体积 | 精度损失 |
|---|--:|--:|
| 8 | 25% | 0.3% |
| 4 | 13% | 1.9% |

@reviewer-a 请帮忙看看，**谢谢！**"""
_TABLE = """\
API 总览
========

.. csv-table::
    :header: "名称", "功能"
    :widths: 10, 30

    " :ref:`load` ", "读取模型"
{}    " :ref:`save` ", "保存模型"
"""


def add_reference_pulls(api):
    api.repo.git("symbolic-ref", "HEAD", "refs/heads/develop")
    api.repo.commit("develop", {TABLE: _TABLE.format("")}, message="添加 API 总览")
    return _merged_guide(api), _open_table(api)


def _merged_guide(api):
    repo, lines, steps = api.repo, ["# 量化指南", ""], iter(_STEPS)
    repo.set("refs/heads/guide", "develop")

    def commit(count):
        for _ in range(count):
            message = next(steps)
            lines.append(f"第 {len(lines) - 1} 节：{message.splitlines()[0]}。")
            api.tick(_HOUR)
            files = {GUIDE: "\n".join(lines) + "\n"}
            head = repo.commit("guide", files, message=message, author="author", at=api.now)
        return head

    pull = api.open(6222, commit(4), title="量化文档", body=_DESCRIPTION)
    pull.fields["head"]["ref"] = "quantize-guide"
    preview = pull.comment("正在生成预览。", "preview[bot]", "NONE")
    pull.edit(preview, "文档预览已生成：https://preview.example.org/6222/index.html。合并后失效。")
    pull.add_label("contributor", "fbca04", "preview[bot]")
    pull.add_label("文档", "0052cc", "preview[bot]")
    for login in ("reviewer-a", "reviewer-b"):
        pull.event("review_requested", requested_reviewer=user(login))
    pull.event("assigned", assignee=user("reviewer-a"))
    pull.change(assignees=[user("reviewer-a")], milestone={"title": "2.6"})
    pull.mention("acme/core", 57262, "文档任务总览")

    api.tick(5 * _HOUR)
    review = pull.review("CHANGES_REQUESTED", "结构很清楚，有两处需要改。", "reviewer-a")
    wording = pull.thread(review, GUIDE, 4, "校准数据需要多少条？请写明。")
    values = pull.thread(review, GUIDE, 6, "`bits` 现在也支持 4，见 acme/core#57300。")
    pull.reply(wording, "已补充：一般 100 条就够。")
    pull.reply(values, "> `bits` 现在也支持 4\n\n好的，已经加上。")
    lines[3], lines[5] = "校准数据一般 100 条就够。", "`bits` 可以取 8 或 4。"
    pull.push(commit(6))
    for comment in pull.line_comments:
        comment["line"] = None
    pull.resolved_by[wording["id"]] = "reviewer-a"
    pull.retitle("【文档】新增量化指南")

    api.tick(20 * _HOUR)
    review = pull.review(by="reviewer-b", role="COLLABORATOR")
    pull.thread(review, GUIDE, 9, "Please say which model these figures come from.")
    pull.push(commit(5))
    pull.comment("都改好了，麻烦再看一下 :pray:", "author", "CONTRIBUTOR")
    pull.mention("acme/core", 57411, "Add 4-bit quantisation")
    api.tick(30 * _HOUR)
    pull.review("APPROVED", "LGTM", "reviewer-a")
    pull.check_runs.append({"name": "Docs build", "status": "completed", "conclusion": "success"})
    files, message = {GUIDE: "\n".join(lines) + "\n"}, "【文档】新增量化指南 (#6222)"
    pull.merge(repo.commit("develop", files, message=message, author="author", at=api.now))
    pull.event("head_ref_deleted", "author")
    repo.delete("refs/heads/guide")
    return pull


def _open_table(api):
    rows = '    " :ref:`quantize` ", "量化模型"\n    " :ref:`restore` ", "还原被量化的的模型"\n'
    api.repo.set("refs/heads/overview", "develop")
    api.tick(48 * _HOUR)
    files, title = {TABLE: _TABLE.format(rows)}, "在总览表中加入量化 API"
    head = api.repo.commit("overview", files, message=title, author="author", at=api.now)
    pull = api.open(6523, head, title=title, body="接着 #6222，把两个新 API 加入总览表。")
    pull.fields["head"] |= {"ref": "overview", "repo": {"full_name": api.project}}
    pull.add_label("文档", "0052cc")
    api.tick(3 * _HOUR)
    review = pull.review(by="reviewer-b", role="COLLABORATOR")
    order = pull.thread(review, TABLE, 9, "这张表按字母排序吗？")
    better = '    " :ref:`restore` ", "还原量化后的模型"'
    pull.thread(review, TABLE, 10, f"多了一个“的”。\n```suggestion\n{better}\n```")
    pull.reply(order, "是的，放在 `load` 和 `save` 之间。")
    return pull
