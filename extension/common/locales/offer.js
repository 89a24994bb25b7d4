// Translations of what the runtime says about approving a connector. The English is the runtime's own
// (policy/offer.py), so that the terminal and the Control Center can't differ.

/** @type {Record<string, Record<string, string>>} */
export const OFFER = {
  zh: {
    unverified: "未经验证；名称由客户端自己填写",
    published: "由 {host} 发布",
    pane_roots: "除非限定根目录，否则你打开 Herdr 窗格的任何文件夹都会加入。",
    later_roots: "除非限定根目录，否则以后添加的根目录也包括在内。",
    other_devices: "这些是本机的根目录和沙箱，你的其他电脑各有自己的。",
    beyond_roots: "命令和智能体从这些根目录启动，但能访问你能访问的一切。",
    exec_wins: "拥有 exec 时，任何命令都不在沙箱中运行。",
    caution: "权限会交给正在看这个代码的人。绝不要批准别人发来的代码。",
    edge_too_old: "边缘服务版本太旧。请更新；如果是 Worker，运行 herdr-mcp worker update。",
    no_sandbox: "本机没有可用的沙箱。{problem}",
    "read_only.title": "只读",
    "read_only.meaning": "读取和搜索文件及 Git 历史。",
    "sandbox.title": "在沙箱中工作",
    "sandbox.meaning": "还可编辑文件，并运行限制在根目录内的命令。",
    "full.title": "完全访问",
    "full.meaning": "还可以你的身份运行任意命令，并指挥你的智能体。",
    "agents.title": "与你的智能体对话",
    "agents.meaning": "查看并指挥你的编码智能体。",
  },
  ja: {
    unverified: "未検証（名前はクライアントの自己申告です）",
    published: "{host} が公開",
    pane_roots: "ルートを限定しない場合、Herdr のペインを開いたフォルダーも追加されます。",
    later_roots: "ルートを限定しない場合、後で追加したルートも含まれます。",
    other_devices:
      "これはこのコンピューターのルートとサンドボックスです。他のコンピューターにはそれぞれの設定があります。",
    beyond_roots:
      "コマンドとエージェントはこれらのルートで開始しますが、あなたが扱えるものすべてにアクセスできます。",
    exec_wins: "exec があると、何もサンドボックスでは実行されません。",
    caution: "権限はこのコードを見ている人に渡ります。他人から送られたコードは決して承認しないでください。",
    edge_too_old: "エッジが古すぎます。更新してください。Worker なら herdr-mcp worker update を実行します。",
    no_sandbox: "このコンピューターではサンドボックスを使えません。{problem}",
    "read_only.title": "読み取り専用",
    "read_only.meaning": "ファイルと Git 履歴の読み取りと検索。",
    "sandbox.title": "サンドボックスで作業",
    "sandbox.meaning": "加えて、ファイルの編集と、ルート内に制限されたコマンドの実行。",
    "full.title": "フルアクセス",
    "full.meaning": "加えて、あなたの権限での任意のコマンド実行と、エージェントへの指示。",
    "agents.title": "エージェントと話す",
    "agents.meaning": "コーディングエージェントの確認と指示。",
  },
};
